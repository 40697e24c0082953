"""Which columns of a table are features, labels and ids."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..preprocessing import element_names
from ._dialect import GUESSED, Dialect
from ._label_columns import class_label
from ._options import EmptyTags
from ._tags import TagForm
from ._taxonomy import Taxonomy


@dataclass(frozen=True)
class Layout:
    """How a training file was understood, so that later files can be understood alike.

    Models keep it, so the default of each field is what a model that lacks the field did.

    Attributes:
        labels: The label columns or, if `tags` names a column, the tags that occur in it.
        categorical, text: The features that are not numbers.
        ignored: The columns that were left out.
        dialect: How the file was written.
        tag_separators: What joined the tags.
        exact_tags: Whether `250` and `250.0` are two tags.
        long: Whether rows with the same id are one row, with all their tags.
        aliases: What the file calls each label, if the user gave them other names.
        targets: The classes of each label column that has several.
        dates: The format of each feature that holds dates.
        crossed: The label columns in which an empty cell is 0.
        sparse_labels: Whether the labels are kept in a sparse matrix.
        tag_form: How the cells gave their tags.
        unknown: The user's spellings of an unknown label.
        units: The percent or currency sign of each numeric feature that has one, or "days" for
            durations. With None, units go unchecked and a duration is the number in the file.
        vectors: The size of each column of vectors, whose elements are among the features.
        null_is_empty: Whether a null, or a key that a record lacks, counts as an empty cell.
        path_separator: What joins the parts of a label that is named by its path.
        levels: The columns that give the parts of each row's path, from the top down.
        taxonomy: All the labels that rows may have, with their parents.
    """

    features: list[str]
    labels: list[str]
    tags: str | None
    id: str | None
    categorical: list[str]
    text: list[str]
    empty_tags: EmptyTags
    ignored: list[str] = field(default_factory=list)
    dialect: Dialect = GUESSED
    tag_separators: list[str] = field(default_factory=list)
    exact_tags: bool = False
    long: bool = False
    aliases: list[str] = field(default_factory=list)
    targets: dict[str, list[str]] = field(default_factory=dict)
    dates: dict[str, str] = field(default_factory=dict)
    crossed: list[str] = field(default_factory=list)
    sparse_labels: bool = False
    tag_form: TagForm | None = None
    unknown: list[str] = field(default_factory=list)
    units: dict[str, str] | None = None
    vectors: dict[str, int] = field(default_factory=dict)
    null_is_empty: bool = False
    path_separator: str | None = None
    levels: list[str] = field(default_factory=list)
    taxonomy: Taxonomy | None = None

    @property
    def feature_columns(self) -> list[str]:
        """The file's columns that give the features."""
        whole = {x: name for name, size in self.vectors.items() for x in element_names(name, size)}
        return list(dict.fromkeys(whole.get(name, name) for name in self.features))

    @property
    def label_columns(self) -> list[str]:
        """The file's columns that give the labels."""
        if self.tags or self.levels:
            return [self.tags] if self.tags else self.levels
        whole = {class_label(x, each): x for x, classes in self.targets.items() for each in classes}
        return list(dict.fromkeys(whole.get(name, name) for name in self.aliases or self.labels))

    @property
    def lists_tags(self) -> bool:
        """Whether rows name only the labels that they have, and so state no 0."""
        return bool(self.tags or self.levels) and self.tag_form in (None, "names")

    def with_labels(self, labels: Sequence[str]) -> Self:
        """The layout for its own labels and further ones, which files call by their names."""
        alias_of = dict(zip(self.labels, self.aliases, strict=False))
        aliases = [alias_of.get(label, label) for label in labels] if self.aliases else []
        return replace(self, labels=list(labels), aliases=aliases)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        dialect = Dialect(**state.get("dialect", {}))
        taxonomy = Taxonomy(**state["taxonomy"]) if state.get("taxonomy") else None
        return replace(cls(**state), dialect=dialect, taxonomy=taxonomy)

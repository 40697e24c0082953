"""What each picture shows is read back from its artists."""

import io
import sys

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.calibration import calibration_curve
from sklearn.exceptions import NotFittedError

import jmlcc
from jmlcc import plots
from jmlcc.collective._inference import Inference
from jmlcc.mixtures import GrowthInfo
from jmlcc.models._mixture import pool
from tests.oracles import features, hide, planted, random_expert, random_model, stack

X, Y = planted()
MIXTURE = random_model("m-chain", 4)


def rendered(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=20)
    return figure


def row_names(axes):
    return [text.get_text() for text in axes.get_yticklabels()]


def legend(owner):
    found = owner.legends[0] if hasattr(owner, "legends") else owner.get_legend()
    return [text.get_text() for text in found.get_texts()]


def edges(axes):
    """The colour and width of each line, by the labels at its two ends."""
    labels, lines = [int(name.split()[1]) for name in row_names(axes)], axes.collections[0]
    widths = np.resize(lines.get_linewidths(), len(lines.get_segments()))
    return {
        (labels[round(path[0, 1])], labels[round(path[-1, 1])]): (to_hex(colour), width)
        for path, colour, width in zip(
            lines.get_segments(), lines.get_colors(), widths, strict=True
        )
    }


@pytest.mark.parametrize("kind", ["chain", "tree", "dag", "per-parent"])
def test_a_line_runs_from_each_parent_to_its_child(kind):
    expert = random_expert(kind, 4, seed=4)
    children, parents = np.argwhere(np.asarray(expert.structure.parents)).T
    assert len(children) > 1
    assert set(edges(plots.structures(expert).axes[0])) == set(zip(parents, children, strict=True))


@pytest.mark.parametrize(("kind", "most"), [("chain", 50), ("tree", 159)])
def test_of_159_labels_the_strongest_edges_are_drawn_by_sign_and_size(kind, most):
    expert = random_expert(kind, 159, seed=0)
    weights = np.where(expert.structure.parents, expert.conditional.label_weights, 0)
    [axes] = plots.structures(expert).axes
    drawn = edges(axes)
    values = np.array([weights[child, parent] for parent, child in drawn])
    colours, widths = zip(*drawn.values(), strict=True)
    assert len(set(row_names(axes))) == 159
    assert_array_equal(np.abs(values), np.sort(np.abs(weights[weights != 0]))[-most:])
    assert list(colours) == [to_hex("tab:red" if x > 0 else "tab:blue") for x in values]
    assert np.corrcoef(widths, np.abs(values))[0, 1] > 0.999


def test_a_trees_subtrees_stay_together():
    tree = jmlcc.structures.tree([-1, -1, 0, 1])
    expert = jmlcc.Expert(tree, MIXTURE.expert(0).conditional)
    assert row_names(plots.structures(expert, label_names="abcd").axes[0]) == list("acbd")


def test_only_active_experts_are_drawn():
    orders = [row_names(axes) for axes in plots.structures(MIXTURE, label_names=range(4)).axes]
    assert_array_equal(np.array(orders, int), MIXTURE.experts.structure.order[MIXTURE.active])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_the_gate_map_counts_the_rows_that_each_expert_wins(convert):
    weights = softmax(X @ np.asarray(MIXTURE.gate.weights)[[0, 2, 3]].T, axis=1)
    labels = hide(Y, 0.2)
    scatter, table = plots.gate(MIXTURE, convert(X), labels, label_names=range(4)).axes
    counts = [len(points.get_offsets()) for points in scatter.collections]
    assert_array_equal(counts, np.bincount(weights.argmax(1)))
    for name, shown in zip(row_names(table), table.images[0].get_array(), strict=True):
        y = labels[:, int(name)]
        known = ~np.isnan(y)
        assert_allclose(shown, [np.average(y[known], weights=w[known]) for w in weights.T], 1e-4)


def test_two_experts_part_along_the_first_axis():
    two = jmlcc.Mixture(MIXTURE.experts, MIXTURE.gate, jnp.arange(4) < 2)
    [axes] = plots.gate(two, X).axes
    first, second = (points.get_offsets()[:, 0] for points in axes.collections)
    assert first.max() < second.min() or second.max() < first.min()
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("gate direction 1", "principal component 1")


def test_an_ensemble_picks_no_expert():
    assert legend(plots.gate(jmlcc.Mixture(MIXTURE.experts), X).axes[0]) == ["a tie: 100%"]


def test_each_restart_is_drawn_as_the_mixture_that_it_was():
    alone = jmlcc.Mixture(MIXTURE.experts, MIXTURE.gate, jnp.arange(4) == 1)
    pooled = pool([alone, MIXTURE])
    for restart, mixture in enumerate([alone, MIXTURE]):
        figure = plots.structures(pooled, restart=restart)
        assert list(map(edges, figure.axes)) == list(map(edges, plots.structures(mixture).axes))
        assert f"restart {restart + 1} of 2" in figure.get_suptitle()
        ours, theirs = plots.gate(pooled, X, restart=restart), plots.gate(mixture, X)
        assert legend(ours.axes[0]) == legend(theirs.axes[0])


def test_one_label_one_expert_and_one_row_can_be_drawn():
    expert = random_expert("chain", 1, seed=0)
    assert row_names(rendered(plots.structures(expert)).axes[0]) == ["label 0"]
    assert legend(rendered(plots.gate(expert, X[:1], [[1]])).axes[0]) == ["expert 1: 100%"]
    assert legend(rendered(plots.calibration([[1]], [[1.0]])).axes[0]) == ["ECE 0.000"]


def test_many_rows_and_labels_are_cut_down_to_a_readable_gate_map():
    mixture = jmlcc.Mixture(stack([random_expert("chain", 159, seed=0)]))
    scatter, table = plots.gate(mixture, features(2000), np.ones((2000, 159))).axes
    assert (len(scatter.collections[0].get_offsets()), len(row_names(table))) == (1500, 20)


def test_an_estimators_names_stay_text_and_its_columns_are_matched():
    names = [r"$\oops$", "$5 to $10", "_hidden", "a^b"]
    frame, labels = pd.DataFrame(X, columns=list("abc")), pd.DataFrame(Y, columns=names)
    model = jmlcc.ClassifierChain(names, penalty=1.0).fit(frame, labels)
    assert row_names(rendered(plots.structures(model)).axes[0]) == names
    table = rendered(plots.gate(model, frame[list("cab")], labels[names[::-1]])).axes[1]
    assert_allclose(table.images[0].get_array()[:, 0], labels[row_names(table)].mean())
    figure = rendered(plots.calibration(labels, dict.fromkeys(names, Y)))
    assert legend(figure.axes[0]) == [f"{name}  ECE 0.000" for name in names]


@pytest.mark.parametrize(("held_out", "kept"), [([-3, -2, -2.5, np.nan], 2), ([-3], 1)])
def test_growth_shows_the_sizes_tried_and_rings_the_one_kept(held_out, kept):
    [axes] = rendered(plots.growth(GrowthInfo(kept, np.array(held_out), True))).axes
    assert axes.lines[0].get_xydata().tolist() == [[*each] for each in enumerate(held_out[:3], 1)]
    assert axes.collections[0].get_offsets().tolist() == [[kept, held_out[kept - 1]]]


def test_calibration_is_scikit_learns_curve_over_the_known_labels():
    chances = np.random.default_rng(1).random(Y.shape) ** 2
    known = ~np.isnan(labels := hide(Y, 0.3))
    curves, sizes = plots.calibration(labels, chances).axes
    observed, stated = calibration_curve(Y[known], chances[known], n_bins=10)
    counts, _ = np.histogram(chances[known], 10, (0, 1))
    assert_allclose(curves.lines[1].get_data(), [stated, observed])
    assert_array_equal(sizes.lines[0].get_ydata(), counts)
    assert legend(curves) == [f"ECE {counts @ np.abs(observed - stated) / known.sum():.3f}"]


def test_rounds_score_only_the_hidden_nodes_and_stop_with_the_inference():
    truth, known = np.ones((3, 2)), [[1, 1], [np.nan] * 2, [np.nan] * 2]
    history = np.array([[[1, 1], [0, 0], [0, 1]], [[1, 1], [1, 1], [0, 1]], *[truth] * 3])
    results = {f"$^{n}$": Inference(None, None, n, True, False, history) for n in (2, 0)}
    figure = rendered(plots.rounds(truth, results, known=known))
    curves = {
        axes.get_ylabel(): [list(line.get_ydata()) for line in axes.lines] for axes in figure.axes
    }
    assert curves["hamming_loss"] == [[0.75, 0.25, 0], [0.75]]
    assert curves["exact_match"] == [[0, 0.5, 1], [0]]
    assert legend(figure) == list(results)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plots.structures(X), "not a ndarray"),
        (lambda: plots.structures(MIXTURE, restart=1), "from 0 to 0"),
        (lambda: plots.structures(MIXTURE, label_names="ab"), "4 labels, but 2"),
        (lambda: plots.gate(MIXTURE, X, Y[1:]), "256 rows"),
        (lambda: plots.growth(MIXTURE), "ChainMixture"),
        (lambda: plots.calibration(Y, Y[1:]), "to match Y"),
        (lambda: plots.calibration(Y, Y - 0.5), "between 0 and 1"),
        (lambda: plots.calibration(Y * np.nan, Y), "unknown"),
        (lambda: plots.calibration(Y, {}), "at least one"),
        (lambda: plots.rounds(Y, Inference(Y, Y, 1, True, False, None)), "history"),
        (lambda: plots.rounds(Y, None, known=Y), "in known"),
    ],
)
def test_bad_input_is_named(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()


@pytest.mark.parametrize("draw", [plots.structures, plots.growth])
def test_an_estimator_must_be_fitted(draw):
    with pytest.raises(NotFittedError):
        draw(jmlcc.ChainMixture())


def test_pyplot_holds_no_figure():
    assert plots.calibration(Y, Y).canvas.manager is None


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"pip install 'jmlcc\[plots\]'"):
        plots.structures(MIXTURE)


class LargestFirst(eqx.Module):
    def encode(self, X):
        return X

    def start(self, code):
        return code

    def next_logit(self, code, state, label):
        return code[label]

    def advance(self, code, state, label, value):
        return state

    def order(self, code):
        return jnp.argsort(-code)


def test_an_order_for_each_row_is_drawn_as_shares_of_turns():
    expert = jmlcc.Expert(jmlcc.structures.chain([0, 1, 2]), LargestFirst())
    with pytest.raises(ValueError, match=r"no one structure. Give rows: structures\(model, X\)"):
        plots.structures(expert)
    rows = np.array([[1.0, 2, 3], [2, 1, 3], [1, 2, 3], [1, 3, 2]])
    axes = rendered(plots.structures(expert, rows, label_names="abc")).axes[0]
    assert row_names(axes) == list("cba")
    assert_allclose(4 * axes.images[0].get_array(), [[3, 1, 0], [1, 2, 1], [0, 1, 3]])


def test_a_crf_is_drawn_by_the_weights_of_its_pairs():
    pairs = jnp.zeros((3, 3)).at[1, 0].set(2).at[2, 1].set(-1)
    crf = eqx.tree_at(lambda crf: crf.label_weights, jmlcc.CRF(3, 3), pairs)
    figure = plots.structures(jmlcc.Expert(jmlcc.structures.chain([2, 1, 0]), crf), X)
    lines = edges(figure.axes[0])
    assert lines[1, 0] == (to_hex("tab:red"), pytest.approx(3))
    assert lines[2, 1] == (to_hex("tab:blue"), pytest.approx(1.7))
    assert legend(figure)[0] == "pair adds +2 to the score"

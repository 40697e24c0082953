from ..fitting import hash_rows as hash_rows

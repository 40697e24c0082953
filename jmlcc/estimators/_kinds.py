"""The classes that model files may hold are listed in `jmlcc.files._schema`."""

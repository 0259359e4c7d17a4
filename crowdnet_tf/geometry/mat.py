"""MATLAB files, in which most public sets keep their labels."""

from pathlib import Path
from typing import Any

import numpy as np

from crowdnet_tf.errors import CrowdnetError


def read_mat(path: Path) -> dict[str, Any]:
    """The variables of a MAT file, v5 or v7.3, in one form.

    Arrays keep MATLAB's shape (two axes or more), a struct is a dict, and a cell or an array of
    structs is a list: `read_mat(path)["image_info"][0]["location"]` is N x 2.
    """
    import scipy.io

    with Path(path).open("rb") as file:
        try:
            if scipy.io.matlab.matfile_version(file)[0] == 2:
                import h5py

                with h5py.File(file) as root:
                    return _from_hdf5(root)
            variables = scipy.io.loadmat(file)
        except Exception as error:  # a damaged file raises almost any kind
            raise CrowdnetError(f"{path} is not a readable MAT file ({error}). Fetch it again.") from error
    return {name: _from_v5(value) for name, value in variables.items() if not name.startswith("__")}


def _from_v5(value: np.ndarray) -> Any:
    if names := value.dtype.names:
        structs = [{name: _from_v5(item[name]) for name in names} for item in value.ravel("F")]
        return structs[0] if len(structs) == 1 else structs
    if value.dtype == object:
        return [item if item is None else _from_v5(item) for item in value.ravel("F")]
    return value


def _from_hdf5(node: Any) -> Any:
    if hasattr(node, "items"):
        return {name: _from_hdf5(child) for name, child in node.items() if not name.startswith("#")}
    if node.attrs.get("MATLAB_empty"):  # holds its shape in place of its values
        return np.zeros(tuple(node[()]))
    if node.dtype == object:
        return [_from_hdf5(node.file[reference]) for reference in node[()].ravel()]
    return node[()].T

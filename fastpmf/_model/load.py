"""Open a saved model."""

from fastpmf._io.files.archive import File, read_archive
from fastpmf._model.pmf import JointPMF, unpack


def load(file: File) -> JointPMF:
    """Read a model that `JointPMF.save` wrote. No code in the file is run.

    Parameters
    ----------
    file : path or binary file
        The saved model.

    Returns
    -------
    JointPMF
    """
    with read_archive(file, "model") as (header, arrays):
        return unpack(header, arrays)

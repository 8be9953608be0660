"""U-nets as HDF5. Unlike torch's own files, these hold no pickle."""

import h5py
import numpy as np

from mcmc_shape.extras import import_extra
from mcmc_shape.imaging.unet import UNet, Validation
from mcmc_shape.io.files import FilePath, first_bytes, reading, wrong_format
from mcmc_shape.io.hdf5 import Hdf5Tree
from mcmc_shape.io.versioned import read_header, write_versioned

FORMAT, FORMAT_VERSION = "U-net", 1


def write_unet(unet: UNet, path: FilePath) -> None:
    header = {"widths": unet.widths, "validation": unet.validation, "pixel": unet.pixel, "shrink": unet.shrink}
    write_versioned(path, FORMAT, FORMAT_VERSION, header, unet.weights)


def read_unet(path: FilePath, *, device: str | None = None) -> UNet:
    """Read what `UNet.save` wrote."""
    torch = import_extra("torch", "unet")
    with reading(path) as source:
        if not h5py.is_hdf5(source):
            raise wrong_format(first_bytes(source), "a saved U-net")
        with h5py.File(source, "r", locking=False) as file:
            tree = Hdf5Tree(file)
            if (header := read_header(tree, FORMAT, FORMAT_VERSION)) is None:
                raise ValueError("it is not a U-net that mcmc_shape saved.")
            score = header["validation"] and Validation(*header["validation"])
            unet = UNet(header["widths"], score, header["pixel"], header["shrink"], device)
            weights = {name: tree.array(name) for name in unet.weights}
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise ValueError("its weights are not all finite.")
        unet.network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        return unet

"""U-nets as HDF5. Unlike torch's own files, these hold no pickle."""

import numpy as np

from mcmc_shape.extras import import_extra
from mcmc_shape.imaging.unet import FORMAT, FORMAT_VERSION, UNet, Validation
from mcmc_shape.io.files import FilePath
from mcmc_shape.io.versioned import open_versioned


def read_unet(path: FilePath, *, device: str | None = None) -> UNet:
    """Read what `UNet.save` wrote."""
    torch = import_extra("torch", "unet")
    with open_versioned(path, FORMAT, FORMAT_VERSION, "a saved U-net") as (header, tree):
        score = header["validation"] and Validation(*header["validation"])
        unet = UNet(header["widths"], score, header["pixel"], header["shrink"], device)
        weights = {name: tree.array(name) for name in unet.weights}
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise ValueError("its weights are not all finite.")
        unet.network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        return unet

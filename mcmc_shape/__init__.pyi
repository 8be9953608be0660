from .geometry.landmarks import Landmarks as Landmarks
from .geometry.mesh import Mesh as Mesh
from .geometry.pose import Pose as Pose
from .io.landmarks import read_landmarks as read_landmarks
from .io.landmarks import write_landmarks as write_landmarks
from .io.meshes import read_mesh as read_mesh
from .io.meshes import write_mesh as write_mesh
from .io.models import read_model as read_model
from .io.models import write_model as write_model
from .models.building import build_model as build_model
from .models.gaussian_process import build_gp_model as build_gp_model
from .models.kernels import GaussianKernel as GaussianKernel
from .models.kernels import Kernel as Kernel
from .models.kernels import MaternKernel as MaternKernel
from .models.linear import ShapeModel as ShapeModel

__version__: str

from .geometry.landmarks import Landmarks as Landmarks
from .geometry.mesh import Mesh as Mesh
from .geometry.pose import Pose as Pose
from .models.linear import ShapeModel as ShapeModel

__version__: str

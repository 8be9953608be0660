"""Formats that we know by name and do not read, so that a refusal can say what a file is."""

_MESH = "Convert it to .ply, for example in MeshLab"
_CLOUD = "Convert it to .ply, for example in CloudCompare"
_SOLID = "Convert it to .vtu, for example with meshio"
_CAD = "Export its surface as .stl"
_SHEET = "Save it as .xlsx or as 'CSV UTF-8'"
_POINTS = "Export its points as a table with the columns name, x, y and z"
_VOLUME = "Convert it to .nrrd, for example in 3D Slicer"
_PICTURE = "Save it as .png"

_FORMATS = {
    (".wrl", ".vrml"): ("VRML", _MESH),
    (".x3d",): ("X3D", _MESH),
    (".gltf", ".glb"): ("glTF", _MESH),
    (".dae",): ("COLLADA", _MESH),
    (".fbx",): ("FBX", _MESH),
    (".3mf",): ("3MF", _MESH),
    (".3ds",): ("3D Studio", _MESH),
    (".gii",): ("GIFTI", "Convert it to .vtk"),
    (".vtm", ".pvtu", ".pvtp"): ("VTK multi-part", "Merge its parts in ParaView, and save them as .vtu"),
    (".pcd",): ("PCD (Point Cloud Library)", _CLOUD),
    (".las", ".laz"): ("LAS", _CLOUD),
    (".e57",): ("E57", _CLOUD),
    (".mesh", ".meshb"): ("Medit", _SOLID),
    (".nas", ".bdf"): ("Nastran", _SOLID),
    (".xdmf",): ("XDMF", _SOLID),
    (".step", ".stp"): ("STEP", _CAD),
    (".iges", ".igs"): ("IGES", _CAD),
    (".xls", ".xlsb"): ("binary Excel", _SHEET),
    (".ods",): ("OpenDocument", _SHEET),
    (".numbers",): ("Apple Numbers", _SHEET),
    (".ljson",): ("LJSON (menpo)", _POINTS),
    (".mps",): ("MITK point set", _POINTS),
    (".tag",): ("MNI tag", _POINTS),
    (".morphoj",): ("MorphoJ project", "Export its dataset as text"),
    (".rds", ".rda", ".rdata"): ("R data", _POINTS),
    (".mat",): ("MATLAB", _POINTS),
    (".npy", ".npz"): ("NumPy", "Load it in Python, and use the array"),
    (".pkl", ".pickle"): ("Python pickle", "Save its content in another format from the program that made it"),
    (".am", ".surf", ".landmarkbin"): ("Amira", "Export it as .landmarkAscii, .ply or .nii"),
    (".mrb", ".mrml"): ("Slicer scene", "Save its markups, models or volumes as files of their own"),
    (".mgh", ".mgz"): ("FreeSurfer MGH", _VOLUME),
    (".mnc",): ("MINC", _VOLUME),
    (".vti",): ("VTK XML image", _VOLUME),
    (".bmp",): ("BMP", _PICTURE),
    (".gif",): ("GIF", _PICTURE),
    (".webp",): ("WebP", _PICTURE),
    (".heic",): ("HEIC", _PICTURE),
}


def refuse_by_name(name: str) -> None:
    """Raise if a file's name ends as those of such a format do."""
    for suffixes, (title, advice) in _FORMATS.items():
        if name.lower().endswith(suffixes):
            raise ValueError(f"the {title} format is not supported. {advice}.")

import subprocess
import sys

import h5py
import numpy as np
import pytest

import mcmc_shape as ms
from mcmc_shape.io.files import atomic_path, reading, require_self_contained


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    path = tmp_path / "result.txt"
    path.write_text("old")

    def fail():
        with atomic_path(path) as temporary:
            temporary.write_text("half")
            raise OSError(28, "No space left on device")

    with pytest.raises(ValueError, match=r"result\.txt: No space left"):
        fail()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_write_appears_only_when_complete(tmp_path):
    with atomic_path(tmp_path / "a.vtp") as temporary:
        temporary.write_text("new")
        assert (temporary.suffix, temporary.parent) == (".vtp", tmp_path)
        assert not (tmp_path / "a.vtp").exists()
    assert (tmp_path / "a.vtp").read_text() == "new"


def test_nested_readers_name_the_file_once(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("x")
    with pytest.raises(ValueError, match="'mean' is missing") as caught, reading(path), reading(path):
        raise KeyError("mean")
    assert str(caught.value).count("a.txt") == 1


@pytest.mark.parametrize("read", [ms.read_model, ms.read_landmarks, ms.read_specimens, ms.read_mesh])
def test_missing_and_empty_files_and_folders(read, tmp_path):
    (tmp_path / "empty.csv").touch()
    for name, fault in [("none.csv", "no such file"), ("empty.csv", "empty"), ("", "folder")]:
        with pytest.raises(ValueError, match=f"{name}: .*{fault}"):
            read(tmp_path / name)


@pytest.mark.parametrize("way", ["link", "storage", "virtual"])
def test_hdf5_may_not_draw_on_other_files(way, tmp_path):
    other = str(tmp_path / "other.h5")
    with h5py.File(other, "w") as file:
        file["x"] = np.arange(4.0)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["own"], file["alias"] = np.arange(4.0), h5py.SoftLink("/own")
        require_self_contained(file)
        if way == "link":
            file["deep/x"] = h5py.ExternalLink(other, "x")
        elif way == "storage":
            file.create_dataset("deep/x", (4,), "f8", external=[(other, 0, 32)])
        else:
            layout = h5py.VirtualLayout((4,), "f8")
            layout[:] = h5py.VirtualSource(other, "x", (4,))
            file.create_virtual_dataset("deep/x", layout)
    with pytest.raises(ValueError, match="'deep/x' refers to another file"):
        ms.read_model(tmp_path / "a.h5")


@pytest.mark.parametrize("write", [ms.write_model, ms.write_landmarks, ms.write_mesh])
def test_writers_explain_swapped_arguments(write):
    with pytest.raises(ValueError, match="and then a path"):
        write("a.json", ms.Mesh(np.eye(3)))


def test_files_load_no_heavy_library(tmp_path):
    script = """
import sys, numpy as np, mcmc_shape as ms
ms.write_model(ms.ShapeModel(np.eye(3), np.eye(9)), "a.h5"), ms.read_model("a.h5")
ms.write_landmarks(ms.Landmarks(np.eye(3)), "a.csv"), ms.read_landmarks("a.csv")
ms.write_mesh(ms.Mesh(np.eye(3), [[0, 1, 2]]), "a.stl"), ms.write_mesh(ms.read_mesh("a.stl"), "a.vtp")
print(sorted({"pyvista", "vtkmodules", "pandas", "numba"} & set(sys.modules)))
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stdout.strip() == "[]"

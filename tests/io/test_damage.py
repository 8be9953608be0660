"""Files that are cut short, mislabelled, oversized or scrambled."""

import os

import numpy as np
import pytest
import pyvista
from numpy.testing import assert_array_equal

import mcmc_shape as ms

POINTS = np.array([[0.5, 0, 1], [2, 0, 1], [2, 3, 1], [0, 3, 1.5]])
MESH = ms.Mesh(POINTS, [[0, 1, 2], [0, 2, 3]], {"std": POINTS[:, 0]})
TYPED = {
    "a.pp": '<!DOCTYPE PickedPoints>\n<PickedPoints>\n<point name="a" x="1" y="2" z="3"/>\n</PickedPoints>\n',
    "a.pts": "version: 1\nn_points: 2\n{\n1 2\n3 4\n}\n",
    "a.tps": "LM=2\n1 2\n3 4\nCURVES=1\nPOINTS=1\n5 6\nID=a\nSCALE=2\n",
    "a.nts": "1 1L 8 0 DIM=2\na\n1 2 3 4\n5 6 7 8\n",
    "editor.pts": "Version 1.0\n2\nS000 1 2 3\nS001 4 5 6\n",
    "a.landmarkAscii": "# Avizo ASCII 2.0\ndefine Markers 1\nMarkers { float[3] Coordinates } @1\n@1\n1 2 3\n",
    "a.txt": "a 1 2 3\nb 4 5 6\n",
}
READERS = {
    **dict.fromkeys(["a.h5", "a.h5.json"], ms.read_model),
    **dict.fromkeys(["a.json", "a.mrk.json", "a.fcsv", "a.csv", *TYPED], ms.read_landmarks),
    **dict.fromkeys(["a.stl", "a.ply", "a.obj", "a.vtk", "a.vtp", "a.vtu"], ms.read_mesh),
    **dict.fromkeys(["text.stl", "text.ply", "text.vtk"], ms.read_mesh),
}
# In these formats nothing says where the file should end, so a part of one can be a sound file.
OPEN_ENDED = {"a.fcsv", "a.csv", "a.txt", "a.tps", "a.obj", "a.vtk", "text.vtk"}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    for name, read in READERS.items():
        if name in TYPED:
            (folder / name).write_text(TYPED[name])
        elif name.startswith("text"):
            pyvista.PolyData.from_regular_faces(POINTS, MESH.cells).save(folder / name, binary=False)
        elif read is ms.read_model:
            ms.write_model(ms.ShapeModel(POINTS, np.eye(12, 2), MESH.cells), folder / name)
        elif read is ms.read_mesh:
            ms.write_mesh(MESH, folder / name)
        else:
            ms.write_landmarks(ms.Landmarks(POINTS, "abcd", [2 * np.eye(3)] * 4), folder / name)
    return {name: (folder / name).read_bytes() for name in READERS}


def attempt(name, path):
    """What is read, or None if the file is refused by name."""
    try:
        return READERS[name](path)
    except ValueError as error:
        message = str(error)
    assert message.startswith(f"Cannot read {path}: ")
    return None


@pytest.mark.parametrize("name", [name for name in READERS if name not in OPEN_ENDED])
def test_a_file_cut_short_is_refused(sound, saved, name):
    content = sound[name].rstrip() if name.startswith("text") or name in TYPED else sound[name]
    assert attempt(name, saved(name, content)) is not None
    last = content.rfind(b"endsolid") if name == "text.stl" else len(content) - 2
    for length in np.linspace(0, last, 60, dtype=int):
        assert attempt(name, saved(name, content[:length])) is None, length


@pytest.mark.parametrize("name", ["a.vtk", "text.vtk"])
def test_legacy_vtk_cut_short_never_gives_wrong_numbers(sound, saved, capfd, name):
    content = sound[name]
    # A cut within the last number of an array cannot be told from a missing final newline.
    lengths = [length for length in range(len(content) + 1) if not content[length:].startswith((b".5", b"5"))]
    read = [attempt(name, saved(name, content[:length])) for length in lengths]
    assert read[-1] is not None
    for mesh in filter(None, read):
        assert_array_equal(mesh.points, POINTS)
        assert mesh.cells is None or np.array_equal(mesh.cells, MESH.cells)
        assert all(np.array_equal(values, POINTS[:, 0]) for values in mesh.point_data.values())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", READERS)
def test_a_mislabelled_file_is_refused_or_read_for_what_it_is(sound, saved, name):
    for other, content in sound.items():
        if (found := attempt(name, saved(name, content))) is not None:
            true = READERS[other](saved(other, content))
            assert type(found) is type(true), other
            assert_array_equal(*(getattr(one, "points", getattr(one, "basis", None)) for one in (found, true)), other)


@pytest.mark.parametrize("name", [name for name in READERS if name != "a.h5"])
def test_an_oversized_file_is_refused_unread(sound, saved, name):
    path = saved(name, sound[name])
    os.truncate(path, 2 * 10**9)  # Sparse, so it takes no room.
    with pytest.raises(ValueError, match="2,000,000,000 bytes, and the limit is"):
        READERS[name](path)


@pytest.mark.parametrize("name", [name for name in READERS if name != "a.h5"])
def test_scrambled_files_are_refused_or_give_finite_numbers(sound, saved, name, rng):
    results = []
    for _ in range(100):
        content = np.frombuffer(sound[name], np.uint8).copy()
        content[rng.integers(len(content), size=3)] = rng.choice(list(b'019e-.,"\n {[\0\xff'), 3)
        results.append(attempt(name, saved(name, content.tobytes())))
    assert None in results
    assert not any(np.isinf(getattr(found, "points", getattr(found, "mean", 0))).any() for found in results)

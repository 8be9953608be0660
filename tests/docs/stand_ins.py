"""Generated files under the names that the manual's examples read. A new name needs an entry here."""

from functools import cache

import mcmc_shape as ms


@cache
def bone():
    model, marks = ms.datasets.bone()
    return model, marks, ms.datasets.random_subject(model, marks, seed=0)


def model(path):
    ms.write_model(bone()[0], path)


def model_landmarks(path):
    ms.write_landmarks(bone()[1], path)


def landmarks(path):
    ms.write_landmarks(bone()[2].landmarks, path)


def mesh(path):
    ms.write_mesh(bone()[2].shape, path)


def subjects(folder):
    folder.mkdir()
    for seed in range(12):
        ms.write_landmarks(ms.datasets.random_subject(*bone()[:2], seed=seed).landmarks, folder / f"{seed}.fcsv")


def specimens(path):
    path.write_text("LM=3\n0 0\n4 0\n0 3\nID=first\n")


WRITERS = {
    "model.h5": model,
    "femur.h5": model,
    "model_landmarks.json": model_landmarks,
    "landmarks.json": landmarks,
    "clicks.fcsv": landmarks,
    "scan.stl": mesh,
    "vertebra.ply": mesh,
    "subjects": subjects,
    "skulls.tps": specimens,
}

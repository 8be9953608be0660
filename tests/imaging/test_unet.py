import h5py
import numpy as np
import pytest
from scipy.ndimage import zoom

import mcmc_shape as ms
from mcmc_shape.imaging.unet_training import dice, optimiser_for
from tests.support.joints import PIXEL, gap, latent, training, unseen

torch = pytest.importorskip("torch", reason="the U-net needs torch: pip install 'mcmc-shape[unet]'")

IMAGES, MASKS = [joint.image for joint in training()[:15]], [joint.mask for joint in training()[:15]]
SMALL = {"widths": (4, 8, 16), "progress": False}


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="module")
def unet():
    return ms.train_unet(IMAGES, MASKS, epochs=25, **SMALL)


def test_the_validation_score_holds_on_new_images(unet):
    assert unet.validation.count == 3
    assert unet.validation.dice > 0.95
    scores = [dice(unet.predict(joint.image).array > 0.5, joint.mask) for joint in unseen()]
    assert np.mean(scores) == pytest.approx(unet.validation.dice, abs=0.02)
    potentials = [ms.EdgePotential.from_unet(unet, joint.image) for joint in unseen()]
    errors = np.array([own(joint.outline.points) for own, joint in zip(potentials, unseen(), strict=True)])
    # The std comes from three images. Over ten seeds the ratio ran from 0.8 to 1.9, and versions of torch draw anew.
    assert 0.4 < np.sqrt(np.mean(errors**2)) / potentials[0].std < 3


def test_a_model_finds_the_joint_with_no_start(unet):
    joint = unseen()[0]
    assert gap(ms.adapt(latent(), ms.EdgePotential.from_unet(unet, joint.image)).points, joint.outline) < 0.7 * PIXEL


def test_an_image_of_another_resolution_is_resampled(unet):
    joint = unseen()[0]
    fine, mask = (zoom(own.array, 3, order=0) for own in (joint.image, joint.mask))
    image = ms.Image(fine, spacing=PIXEL / 3)
    assert unet.working_shape(image) == joint.image.array.shape
    assert dice(unet.predict(image).array > 0.5, mask) > 0.93
    assert unet.edge_std(image) == pytest.approx(unet.edge_std(joint.image))
    with pytest.raises(ValueError, match="Check its spacing"):
        unet.predict(ms.Image(fine, spacing=100))


def test_saving_keeps_everything(tmp_path):
    unet = ms.train_unet(IMAGES[:3], MASKS[:3], epochs=1, shrink=2, **SMALL)
    unet.save(tmp_path / "net.h5")
    again = ms.read_unet(tmp_path / "net.h5")
    assert (again.validation, again.pixel, again.working_shape(IMAGES[0])) == (unet.validation, PIXEL, (64, 48))
    np.testing.assert_array_equal(again.predict(IMAGES[4]).array, unet.predict(IMAGES[4]).array)


def test_other_and_damaged_files_are_refused(unet, tmp_path):
    path = tmp_path / "net.h5"
    torch.save(unet.network.state_dict(), path)
    with pytest.raises(ValueError, match="not a saved U-net"):
        ms.read_unet(path)
    ms.write_model(latent(), path)
    with pytest.raises(ValueError, match="holds a latent model, not a U-net"):
        ms.read_unet(path)
    unet.save(path)
    with h5py.File(path, "r+") as file:
        file["head.bias"][0] = np.nan
    with pytest.raises(ValueError, match="not all finite"):
        ms.read_unet(path)


def test_the_supplements_schedule_falls_once_an_epoch():
    optimiser, schedule = optimiser_for("supplement", [torch.zeros(1, requires_grad=True)], 200, 4)
    rates = []
    for _ in range(9):
        rates.append(optimiser.param_groups[0]["lr"])
        optimiser.step()
        schedule.step()
    assert rates == pytest.approx([0.01] * 4 + [0.0095] * 4 + [0.009025])
    assert optimiser.param_groups[0]["momentum"] == 0.8


def test_the_supplements_recipe_learns_from_images_of_different_sizes(capsys):
    images, masks = ([own.array[index:, 2 * index :] for index, own in enumerate(all_)] for all_ in (IMAGES, MASKS))
    assert ms.train_unet(images, masks, epochs=10, recipe="supplement", widths=(8, 16)).validation.dice > 0.9
    assert "Training" in capsys.readouterr().err


def test_the_seed_fixes_the_weights_and_subjects_are_left_out_whole():
    first, same, other = (
        ms.train_unet(IMAGES[:4], MASKS[:4], epochs=1, subjects="aabb", seed=seed, **SMALL) for seed in (1, 1, 2)
    )
    assert first.validation.count == 2
    assert np.array_equal(first.weights["head.weight"], same.weights["head.weight"])
    assert not np.array_equal(first.weights["head.weight"], other.weights["head.weight"])


@pytest.mark.parametrize(
    ("images", "masks", "options", "message"),
    [
        (IMAGES, MASKS[:3], {}, "one mask for each image"),
        (IMAGES[:2], [MASKS[0], np.ones((9, 9))], {"names": "ab"}, "b has shape"),
        (MASKS, IMAGES, {}, "not exchanged"),
        (IMAGES[:2], [np.zeros((128, 96))] * 2, {}, "no edges"),
        (IMAGES[:1], MASKS[:1], {}, "leaves some of the 1 subjects"),
        (IMAGES, MASKS, {"recipe": "sgd"}, "recipe must be"),
        (IMAGES, MASKS, {"widths": (3, 5)}, "widths must be"),
        (IMAGES, MASKS, {"shrink": 0.5}, "shrink must be"),
        (IMAGES, MASKS, {"device": "abacus"}, "device 'abacus'"),
    ],
)
def test_bad_training_input_is_refused(images, masks, options, message):
    with pytest.raises(ValueError, match=message):
        ms.train_unet(images, masks, **options)


def test_a_blank_image_and_an_unscored_network_are_refused(unet):
    with pytest.raises(ValueError, match="no edges"):
        ms.EdgePotential.from_unet(unet, np.zeros((50, 50)))
    with pytest.raises(ValueError, match="Give std"):
        ms.UNet((4, 8)).edge_std(IMAGES[0])

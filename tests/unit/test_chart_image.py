"""Which image the chart runs, from a checkout and as it is published."""

import os
import re
import subprocess

import pytest
import yaml

from tests.chart import CHART, helm
from tests.live import tool
from tests.support import ROOT

VERSION = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
REPOSITORY = "registry.example:5000/ours/gpuwarden"
PUBLISHED = f"{REPOSITORY}@sha256:{'a' * 64}"
DIGEST = f"sha256:{'b' * 64}"


def package(image, folder):
    env = {**os.environ, "PATH": f"{tool('helm').parent}{os.pathsep}{os.environ['PATH']}"}
    command = [ROOT / "scripts/package-chart", image, folder]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    result = package(PUBLISHED, folder)
    assert result.returncode == 0, result.stderr
    return folder / f"gpuwarden-{VERSION}.tgz"


def image_of(chart, image_values):
    """The image that both the webhook and the audit run."""
    result = helm("template", "gpuwarden", chart, values={"image": image_values, "audit": {"enabled": True}})
    assert result.returncode == 0, result.stderr
    audit, webhook = re.findall(r'^ +image: "(.*)"$', result.stdout, re.MULTILINE)
    assert audit == webhook
    return webhook


@pytest.mark.parametrize(
    ("values", "image"),
    [
        ({}, f"gpuwarden:{VERSION}"),
        ({"tag": "mine"}, "gpuwarden:mine"),
        ({"tag": "mine", "digest": DIGEST}, f"gpuwarden@{DIGEST}"),
        ({"tag": f"mine@{DIGEST}"}, f"gpuwarden:mine@{DIGEST}"),  # the two ways to pin an image before 0.3
        ({"repository": "gpuwarden@sha256", "tag": "b" * 64}, f"gpuwarden@{DIGEST}"),
        ({"digest": None}, f"gpuwarden:{VERSION}"),  # no such key, as with --reuse-values from 0.2
    ],
)
def test_the_digest_wins_over_the_tag(values, image):
    assert image_of(CHART, values) == image


@pytest.mark.parametrize(
    "values",
    [
        {"tag": DIGEST},
        {"repository": PUBLISHED},
        {"repository": PUBLISHED, "digest": DIGEST},
        {"repository": f"{REPOSITORY}:1.0"},
    ],
)
def test_a_part_of_the_name_in_the_wrong_value_is_refused(values):
    result = helm("template", "gpuwarden", CHART, values={"image": values})
    assert result.returncode == 1
    assert "give image.repository without a tag or a digest" in result.stderr


@pytest.mark.parametrize("digest", ["b" * 64, "sha256:abc", f"@{DIGEST}", DIGEST.upper(), f"{DIGEST}\n", "0.3.0"])
def test_a_miswritten_digest_is_refused(digest):
    result = helm("template", "gpuwarden", CHART, values={"image": {"digest": digest}})
    assert result.returncode == 1
    assert re.search(r"image[./]digest", result.stderr)


def test_the_stored_values_pin_the_image():
    values = yaml.safe_load((ROOT / "tests/stored/v1-0.3/values-image-digest.yaml").read_text())["image"]
    assert image_of(CHART, values) == f"registry.example/platform/gpuwarden@{values['digest']}"


@pytest.mark.parametrize(
    ("values", "image"),
    [
        ({}, PUBLISHED),
        ({"repository": REPOSITORY, "tag": "", "digest": None}, PUBLISHED),
        ({"tag": "mine"}, f"{REPOSITORY}:mine"),
        ({"digest": DIGEST}, f"{REPOSITORY}@{DIGEST}"),
        ({"repository": "my/build"}, f"my/build:{VERSION}"),
    ],
)
def test_a_published_chart_runs_its_own_image_by_digest_unless_told_otherwise(published, values, image):
    assert image_of(published, values) == image


def test_a_published_chart_keeps_its_digest_out_of_the_values_that_an_upgrade_may_reuse(published):
    image = yaml.safe_load(helm("show", "values", published).stdout)["image"]
    assert (image["repository"], image["tag"], image["digest"]) == (REPOSITORY, "", "")


@pytest.mark.parametrize("image", [f"{REPOSITORY}:{VERSION}", f"{REPOSITORY}@"])
def test_a_chart_is_not_packed_without_a_digest(image, tmp_path):
    result = package(image, tmp_path)
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "REPOSITORY@sha256:DIGEST" in result.stderr

import json

import pytest

from gpuwarden.cluster.facts.table import SERVICES
from gpuwarden.offline.checking import may_hold
from tests.cases.model_servers import HEALTH, ONE, script, server, service
from tests.support import as_list, findings_of, judge, run, write

HEAD = "apiVersion: v1\nkind: Service\nspec: {ports: [{port: 80}]}\n"
CLASHING = {
    "block": f"{HEAD}metadata:\n  name: vllm\n",
    "flow": f"{HEAD}metadata: {{name: 'vllm'}}",
    "windows": f"---\n{HEAD}metadata:\n  name: vllm\n".replace("\n", "\r\n"),
    "alias": f"{HEAD}metadata:\n  labels: {{app: &app vllm}}\n  name: *app\n",
    "list": json.dumps(as_list([service()])),
}


@pytest.mark.parametrize("text", CLASHING.values(), ids=CLASHING)
def test_a_service_in_another_file_is_found_however_it_is_written(tmp_path, text):
    write(tmp_path / "a.yaml", server(ONE))
    assert "service-link-clash" not in run("check", tmp_path).output
    write(tmp_path / "b.yaml", text)
    assert "service-link-clash" in run("check", tmp_path).output


@pytest.mark.parametrize(
    "text",
    [
        f"{HEAD}metadata: {{name: vllm-server}}",
        f"{HEAD}metadata: {{name: my-vllm}}",
        f"{HEAD}metadata: {{name: chat}}\n---\nkind: Pod\nmetadata: {{name: vllm}}",
        "kind: ServiceAccount\nmetadata: {name: vllm}",
        "kind: InferenceService\nmetadata: {name: vllm}",
    ],
)
def test_other_services_do_not_have_a_file_parsed_twice(text):
    assert not may_hold(text, SERVICES)


def test_no_message_about_a_server_repeats_its_command_line():
    obj = server(livenessProbe=HEALTH, **script("vllm serve hunter2 --api-key hunter2"))
    with_gpu = server(ONE, livenessProbe=HEALTH, **script("vllm serve hunter2 --api-key hunter2"))
    found = findings_of(judge(obj), "gpu-not-requested") + findings_of(judge(with_gpu), "probe-kills-loading")
    assert len(found) == 2
    assert not any("hunter2" in each.message for each in found)


def test_a_policy_can_say_that_an_image_is_a_server_for_gpus():
    obj, own = server(image="registry.example/serve:1"), {"image": "serve", "launcher": "vllm"}
    assert not findings_of(judge(obj, images=[own]), "gpu-not-requested")
    assert findings_of(judge(obj, images=[own | {"cuda": "12.8"}]), "gpu-not-requested")


@pytest.mark.parametrize(("vendor", "resources"), [("", ["nvidia.com/gpu"]), ("amd", ["amd.com/gpu"]), ("cpu", [])])
def test_the_policy_says_whose_gpus_a_rebuilt_server_needs(vendor, resources):
    image = "registry.example/vllm/vllm-openai:v0.11.0"
    obj = server(image=image)
    findings = findings_of(judge(obj, images=[{"image": image, "vendor": vendor}]), "gpu-not-requested")
    assert [each.remedy.split()[1] for each in findings] == resources

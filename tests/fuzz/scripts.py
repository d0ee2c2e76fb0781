"""What must hold for any shell script."""

import contextlib
import json
import re
import shlex

from gpuwarden.documents.reader import read_documents
from gpuwarden.documents.source import Source
from gpuwarden.kube.container import Container
from gpuwarden.offline.places import place_in_command_line
from gpuwarden.workload.launch.launchers import Launchers
from gpuwarden.workload.launch.reading import Readings
from gpuwarden.workload.launch.shell import Budget, UnreadableError, tokens
from gpuwarden.workload.launch.words import Passage

LAUNCHERS = Launchers()
TOKEN = "hunter2"
SCRIPTS = [
    f"export A=1 B=\"$x\"\nexec vllm serve m \\\n  --api-key {TOKEN} -tp=2 --dtype 'half' $MORE 2>&1 | tee log # why\n",
    f"if [[ $R == 0 || -z ${{X:-y}} ]]; then\n  T={TOKEN} python3 -m sglang.launch_server --tp $(N) &\nelse\n  a\nfi\n",
    "cat <<-'END' >f\n\tit's\n\tEND\nf() { torchrun --nproc_per_node $(a \"b)\" `c`) t.py -x; }\nwait\n",
    "case $1 in\n a|b) X=(c d) ;;\n *) bash -lc 'env -u A mpirun --mca a b -np 4 c' ;;\nesac\n(( n++ )) || . f\n",
    'one \'two three\' "four\\" five" six\\ seven',
]


def scripts(text):
    raw = {"command": ["sh", "-c", text], "env": [{"name": "N", "value": "2"}]}
    reading = Readings(LAUNCHERS).of(Container(raw, ()))
    values = [value for command in reading.script.commands[:20] for value in command.env.values()]
    for launch in reading.launches:
        assert launch.flags_complete or not launch.complete
        values += filter(None, map(launch.setting, launch.launcher.settings))
    (document,) = read_documents(Source("f.json", json.dumps(raw)))
    for value in values:
        assert value.number is None or int(value.text) == value.number
        place = place_in_command_line(document, document.node(value.path), value.at)
        assert TOKEN not in "".join(place.excerpt) + repr(value) or TOKEN in f"{value.spelling}{value.text}"
    _agrees_with_shlex(text)


def _agrees_with_shlex(text):
    """Where there are only words and quotes, which is all that shlex knows."""
    if re.search(r"[$`#;&|()<>\r\n]", text):
        return
    with contextlib.suppress(ValueError):
        expected = shlex.split(text)
        try:
            assert [word.text for word in tokens(Passage(text, ()), Budget())] == expected
        except UnreadableError:
            raise AssertionError("shlex reads it") from None

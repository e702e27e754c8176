import os
import sys
from pathlib import Path

import pytest

from tests.support.manual import Reader, blocks

PAGE = """\
```sh
# a remark
mkdir inner && cd inner
NAME=17_3
greet() {
  echo "hello $1 117"
}
greet \\
  $NAME
```

<!-- not run: it needs a printer -->
```sh
lpr page
```

- In a list:

  ```console
  $ false
  what it prints
  ```

```python
print(answer)
```
"""


@pytest.fixture
def reader(tmp_path):
    env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"}
    (tmp_path / "page.md").write_text(PAGE)
    (tmp_path / "folder").mkdir()
    with Reader(tmp_path / "page.md", tmp_path / "folder", env) as reader:
        yield reader


def test_the_terminal_keeps_its_state_and_only_whole_words_are_replaced(reader):
    reader.stand_ins["17"] = 5
    reader.run_until("$NAME")
    assert reader.run().stdout == "hello 5_3 117\n"
    assert reader.type("basename $PWD").stdout == "inner\n"
    assert reader.run("print", before="answer = 42").stdout == "42\n"
    assert reader.left == [("console", "false\n")]


def test_a_command_that_fails_fails_the_test(reader):
    with pytest.raises(AssertionError, match="exited 1"):
        reader.run("false")


def test_a_block_is_excused_only_with_a_reason(reader):
    assert [block.excuse for block in blocks(reader.page)] == [None, "it needs a printer", None, None]

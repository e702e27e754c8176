"""How an error names the option of a command line that it is about."""

from idlegrid_workflows.origins import KeyPath, Origin


class CommandLine(Origin):
    def place(self, path: KeyPath) -> list[str]:
        if path[:1] == ("set",):
            return [" ".join(["--set", *path[1:]])]
        key = path[2:3] if path[:1] == ("steps",) else path[:1]
        return [option_name(name) for name in key if name != "run"]


def option_name(key: str) -> str:
    return {"inputs": "-i", "outputs": "-o", "env": "-e"}.get(key) or "--" + key.replace("_", "-")

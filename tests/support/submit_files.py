"""Submit files in a folder that is only in memory."""

from idlegrid_condor.submit import explain_submit, read_submit
from idlegrid_model.checks import check_workflow
from idlegrid_model.files import File
from idlegrid_model.transfers import EMPTY_SHA256, SharedFolder
from idlegrid_model.trees import Tree


class MemoryFolder:
    def __init__(self, files, environment=None, root="/home/me/work"):
        self.root = root
        self._files = files
        self._tree = Tree(File(path, EMPTY_SHA256, 0) for path in files)
        self._environment = environment or {}

    def read(self, path):
        content = self._files.get(path)
        return content.encode() if isinstance(content, str) else content

    def entries(self, path):
        if not self._tree.is_folder(path):
            return None
        return {child.rpartition("/")[2]: self._tree.is_folder(child) for child in self._tree.children(path)}

    def variable(self, name):
        return self._environment.get(name)

    def variable_names(self):
        return list(self._environment)


def folder_with(text, files=None, environment=None):
    """The text is job.sub from its second line, after an executable; and a queue follows unless it has one."""
    has_queue = any(line.lower().split()[:1] == ["queue"] for line in text.split("\n"))
    return MemoryFolder(
        {"job.sub": f"executable = run.sh\n{text}\n{'queue' * (not has_queue)}", **(files or {})}, environment
    )


def read(text, files=None, environment=None, **options):
    """What it gives has passed the checks of any workflow."""
    reading = read_submit(folder_with(text, files, environment), "job.sub", **options)
    reading.workflow.folder = SharedFolder(root="/home/me/work")
    check_workflow(reading.workflow)
    return reading


def step_of(text, files=None, environment=None, **options):
    [step] = read(text, files, environment, **options).workflow.steps.values()
    return step


def jobs_of(text, files=None, environment=None, **options):
    return list(explain_submit(folder_with(text, files, environment), "job.sub", **options).jobs)


def arguments_of(text, files=None, environment=None, **options):
    return [" ".join(job.arguments) for job in jobs_of(text, files, environment, **options)]

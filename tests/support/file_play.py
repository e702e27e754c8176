"""A program that does seeded things to a folder, and prints what came of each. Any two folders should agree."""

import errno
import hashlib
import mmap
import os
import random
import stat
import sys

NAMES = ["a", "b", "c d", "é\udcff", "x", "y", "x/a", "x/b", "x/y", "y/a", "x/y/a"]
NO_FILE = 999
SIZES = [0, 1, 100, 4096, 5000, 70_000, 300_000, 1_500_000]


class Play:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.files = []

    def name(self):
        return self.random.choice(NAMES)

    def size(self):
        return self.random.choice(SIZES)

    def file(self):
        return self.random.choice(self.files) if self.files else NO_FILE

    def do_open(self):
        flags = self.random.choice([os.O_RDONLY, os.O_RDWR, os.O_RDWR, os.O_WRONLY | os.O_APPEND])
        if flags:
            flags |= self.random.choice([0, os.O_CREAT, os.O_CREAT, os.O_CREAT | os.O_EXCL, os.O_CREAT | os.O_TRUNC])
        if not os.path.isdir(name := self.name()):
            self.files.append(os.open(name, flags, 0o644))

    def do_close(self):
        os.close(file := self.file())
        self.files.remove(file)

    def do_write(self):
        return os.pwrite(self.file(), self.random.randbytes(self.size()), self.size())

    def do_write_on(self):
        file = self.file()
        return [os.write(file, self.random.randbytes(self.size() % 6000)) for _ in range(5)]

    def do_read(self):
        return digest(os.pread(self.file(), self.size(), self.size()))

    def do_read_all(self):
        with open(self.name(), "rb", buffering=0) as file:
            return digest(b"".join(iter(lambda: file.read(65536), b"")))

    def do_map(self):
        with open(self.name(), "r+b") as file:
            if size := os.fstat(file.fileno()).st_size:
                with mmap.mmap(file.fileno(), size) as memory:
                    memory[self.random.randrange(size)] ^= 0xFF
                    memory.flush()

    def do_truncate(self):
        os.truncate(self.random.choice([self.name(), self.file()]), self.size())

    def do_sync(self):
        os.fsync(self.file())

    def do_stat(self):
        return described(os.lstat(self.name()))

    def do_list(self):
        return listed(self.random.choice([".", "x", "y"]))

    def do_mkdir(self):
        os.mkdir(self.random.choice(["x", "y", "x/y"]), 0o755)

    def do_rmdir(self):
        self._close_all()
        os.rmdir(self.name())

    def do_unlink(self):
        os.unlink(self.name())

    def do_rename(self):
        old, new = self.name(), self.name()
        if os.path.isdir(new):
            self._close_all()
        os.rename(old, new)

    def do_symlink(self):
        os.symlink("b", name := self.name())
        return os.readlink(name)

    def do_chmod(self):
        os.chmod(self.name(), self.random.choice([0o700, 0o755, 0o750]))

    def do_set_times(self):
        os.utime(name := self.name(), ns=(0, self.random.randrange(2 * 10**18)))
        return os.stat(name).st_mtime_ns

    def _close_all(self):
        """A file that is removed while it is open keeps a hidden name until a moment after it is closed."""
        while self.files:
            os.close(self.files.pop())
        while any(name.startswith(".fuse_hidden") for _, _, names in os.walk(".") for name in names):
            pass


def digest(data):
    return len(data), hashlib.sha256(data).hexdigest()[:12]


def described(status):
    return oct(status.st_mode), status.st_size if stat.S_ISREG(status.st_mode) else None


def listed(folder):
    return sorted(name for name in os.listdir(folder) if not name.startswith(".fuse_hidden"))


def main(folder, seed, count):
    os.chdir(folder)
    os.umask(0o022)
    os.mkdir("x")
    play = Play(int(seed))
    moves = [name for name in dir(play) if name.startswith("do_")] + ["do_open", "do_write", "do_read"] * 3
    for number in range(int(count)):
        move = play.random.choice(moves)
        try:
            outcome = getattr(play, move)()
        except OSError as error:
            outcome = errno.errorcode[error.errno]
        print(number, move, ascii(outcome))


if __name__ == "__main__":
    main(*sys.argv[1:])

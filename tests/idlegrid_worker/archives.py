"""Archives from plain descriptions: bytes are a file, a str is a link's target, and None is a folder."""

import io
import stat
import tarfile
import zipfile


def _mode(content):
    return 0o755 if content.startswith(b"#!") else 0o644


def tar_of(members, compression="gz"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size, info.mode = len(content), _mode(content)
            elif isinstance(content, tuple):
                info.type, info.linkname = content
            else:
                info.type, info.linkname = (tarfile.SYMTYPE, content) if content else (tarfile.DIRTYPE, "")
            archive.addfile(info, io.BytesIO(content) if isinstance(content, bytes) else None)
    return buffer.getvalue()


def zip_of(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            info = zipfile.ZipInfo(f"{name}/" if content is None else name)
            info.external_attr = (stat.S_IFLNK if isinstance(content, str) else _mode(content or b"")) << 16
            archive.writestr(info, content or b"")
    return buffer.getvalue()

"""An authority that is not the grid's, made with openssl as an operator would."""

import subprocess


def openssl(folder, *words):
    subprocess.run(["openssl", *words], cwd=folder, check=True, capture_output=True)


def make_campus(folder, user, key="rsa:2048"):
    """root.pem; and under an intermediate authority, USER.pem (with its chain), USER.key and USER.p12."""
    folder.mkdir(exist_ok=True)
    for name, issuer in (("root", None), ("people", "root"), (user, "people")):
        kind, is_authority = (key, "FALSE") if name == user else ("rsa:2048", "TRUE")
        above = ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"] if issuer else []
        made = ["-newkey", kind, "-nodes", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        made += ["-subj", f"/O=Campus/CN={name}"]
        openssl(folder, "req", "-x509", *made, *above, "-addext", f"basicConstraints=critical,CA:{is_authority}")
    bundle = ["-in", f"{user}.pem", "-inkey", f"{user}.key", "-certfile", "people.pem", "-out", f"{user}.p12"]
    openssl(folder, "pkcs12", "-export", *bundle, "-passout", "pass:open sesame")
    own = folder / f"{user}.pem"
    own.write_text(own.read_text() + (folder / "people.pem").read_text())
    return folder

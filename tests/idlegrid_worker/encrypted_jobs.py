"""Encrypted jobs for a scripted grid."""

from idlegrid_security.cipher import Cipher

KEY = bytes(range(64))
CIPHER = Cipher(KEY)
ENCRYPTED = {"key_id": "0" * 32, "key": KEY}


def encrypt(content, cipher=CIPHER):
    return b"".join(cipher.encrypt([content]))


def decrypt(content):
    return b"".join(CIPHER.decrypt([content]))


def stream(grid, kept):
    return decrypt(grid.warehouse.files[kept.sha256] if kept.sha256 else kept.data)


def decrypted(files):
    return {path: decrypt(content) for path, content in files.items()}

"""`python3 infra/make_env.py [FILE]` puts new secrets for docker-compose.yml into FILE, by default .env.

Secrets that the file has already stay as they are, because the servers' volumes have stored them.
"""

import os
import secrets
import sys

SECRETS = (
    "RABBITMQ_PASSWORD",
    "RABBITMQ_PASSWORD_API",
    "RABBITMQ_PASSWORD_COORDINATOR",
    "RABBITMQ_PASSWORD_SCHEDULER",
    "RABBITMQ_PASSWORD_WORKER_GATEWAY",
    "RABBITMQ_PASSWORD_WAREHOUSE",
    "MONGODB_PASSWORD",
    "MONGODB_PASSWORD_COORDINATOR",
    "MONGODB_PASSWORD_WAREHOUSE",
    "IDLEGRID_SIGNING_KEY",
    "IDLEGRID_MASTER_KEY",
    "IDLEGRID_BOOTSTRAP_TOKEN",
    "IDLEGRID_JOIN_TOKEN",
)


def add_secrets(path: str) -> None:
    with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        os.chmod(path, 0o600)
        file.seek(0)
        content = file.read().decode("utf-8-sig", errors="replace")
        present = {line.partition("=")[0].removeprefix("export ").strip() for line in content.splitlines()}
        lines = [f"{name}={secrets.token_hex(24)}\n" for name in SECRETS if name not in present]
        if lines and content and not content.endswith("\n"):
            lines.insert(0, "\n")
        file.write("".join(lines).encode())


if __name__ == "__main__":
    add_secrets(sys.argv[1] if len(sys.argv) > 1 else ".env")

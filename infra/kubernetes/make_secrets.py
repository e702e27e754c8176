"""Prints new secrets for the manifests, in the form that `kubectl create secret generic --from-env-file` reads."""

import secrets

SECRETS = (
    "RABBITMQ_PASSWORD",
    "RABBITMQ_PASSWORD_API",
    "RABBITMQ_PASSWORD_COORDINATOR",
    "RABBITMQ_PASSWORD_SCHEDULER",
    "RABBITMQ_PASSWORD_WORKER_GATEWAY",
    "RABBITMQ_PASSWORD_WAREHOUSE",
    "RABBITMQ_COOKIE",
    "MONGODB_PASSWORD",
    "MONGODB_PASSWORD_COORDINATOR",
    "MONGODB_PASSWORD_WAREHOUSE",
    "MONGODB_KEY",
    "IDLEGRID_SIGNING_KEY",
    "IDLEGRID_MASTER_KEY",
    "IDLEGRID_BOOTSTRAP_TOKEN",
    "IDLEGRID_JOIN_TOKEN",
)

if __name__ == "__main__":
    for name in SECRETS:
        print(f"{name}={secrets.token_hex(24)}")

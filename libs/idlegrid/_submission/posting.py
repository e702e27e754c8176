"""The last of a submit: its files go to a warehouse, and then it goes to the grid."""

import logging
import secrets
import time

from idlegrid._files.transfers import upload, while_copying
from idlegrid._network.connection import Connection
from idlegrid._submission.prepare import Submission
from idlegrid_model.ids import idempotency_key
from idlegrid_model.terminals import printable
from idlegrid_model.views import Submitted

log = logging.getLogger("idlegrid")


def submit(connection: Connection, submission: Submission) -> Submitted:
    submission = as_sent(connection, submission)
    upload(connection, submission.contents)
    submitted = post(while_copying(connection, submission.contents), submission)
    relay_warnings(connection, submitted)
    return submitted


def as_sent(connection: Connection, submission: Submission) -> Submission:
    """If it is to be encrypted, not even the hashes of its plain files leave this machine."""
    if submission.encrypts:
        from idlegrid._security.encryption import with_new_key

        submission = with_new_key(connection, submission)
    if submission.signs:
        from idlegrid._security.signing import signed

        submission = signed(connection, submission)
    return submission


def post(connection: Connection, submission: Submission) -> Submitted:
    """Submits a workflow whose files are in the warehouse. However often it is retried, it makes one application."""
    headers = {"Idempotency-Key": idempotency_key(time.time_ns(), secrets.token_hex(12))}
    submitted = connection.call("POST", submission.route, Submitted, submission.body, headers=headers)
    if submission.receipt is not None:
        from idlegrid._receipts import save_receipt

        save_receipt(connection.url, submitted, submission.receipt)
    if submission.offers:
        from idlegrid._receipts import save_offers

        save_offers(connection.url, submitted, submission.offers)
    return submitted


def relay_warnings(connection: Connection, submitted: Submitted) -> None:
    for warning in submitted.warnings:
        log.warning("%s", printable(warning))
        connection.explained.add(submitted.id)

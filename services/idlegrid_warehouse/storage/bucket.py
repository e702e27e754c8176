"""Files in an S3-compatible bucket, as NAME/files/HASH. Every call here blocks."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import boto3
import botocore.session
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.credentials import CredentialResolver
from botocore.exceptions import BotoCoreError, ClientError
from urllib3.exceptions import HTTPError

from idlegrid_model.errors import InvalidError, StorageFullError, UnavailableError
from idlegrid_model.limits import MIB
from idlegrid_runtime.logs import keep_secret
from idlegrid_runtime.settings import Settings
from idlegrid_warehouse.storage.base import HASH, Seen, Storage

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_ABSENT = {"404", "NoSuchKey"}
_FULL = {"507", "InsufficientStorage", "QuotaExceeded", "XMinioStorageFull", "XMinioAdminBucketQuotaExceeded"}
_LOOKERS = 16

# Parts are read from the file as they are sent, and the library makes them larger if there would be too many.
_TRANSFER = TransferConfig(
    multipart_threshold=64 * MIB, multipart_chunksize=32 * MIB, max_concurrency=4, preferred_transfer_client="classic"
)

# The library's names for settings that it would otherwise take from AWS_* variables and from files in ~/.aws.
_UNREAD = dict.fromkeys(("profile", "config_file", "credentials_file"), (None, None, None, None))


class Bucket(Storage):
    def __init__(self, settings: Settings, warehouse: str) -> None:
        self._bucket = settings.require("S3_BUCKET")
        self._prefix = f"{warehouse}/files/"
        self._client = connect(settings)
        self._lookers = ThreadPoolExecutor(_LOOKERS)
        self.kind, self.place, self.settles_in, self.looks_at_once = "s3", f"{self._bucket}/{self._prefix}", 60.0, 200

    def look(self, hashes: list[str]) -> dict[str, Seen]:
        found = zip(hashes, self._lookers.map(self._head, hashes), strict=True)
        return {sha256: seen for sha256, seen in found if seen}

    def read(self, sha256: str, span: range | None = None) -> Generator[bytes, None, None]:
        get, key = self._client.get_object, self._prefix + sha256
        with _as_outage():
            if span is None:
                found = get(Bucket=self._bucket, Key=key)
            else:
                found = get(Bucket=self._bucket, Key=key, Range=f"bytes={span.start}-{span.stop - 1}")
            with closing(found["Body"]) as body:
                yield from body.iter_chunks(MIB)

    def prepare(self, source: Path, sha256: str) -> None:
        with _as_outage():
            if source.stat().st_size >= _TRANSFER.multipart_threshold:
                self._client.upload_file(str(source), self._bucket, self._prefix + sha256, Config=_TRANSFER)
            else:
                with source.open("rb") as file:
                    self._client.put_object(Bucket=self._bucket, Key=self._prefix + sha256, Body=file)

    def commit(self, source: Path, sha256: str) -> Seen:
        if (seen := self._head(sha256)) is None:
            # An earlier copy of the same content has just been collected, and this one with it.
            self.prepare(source, sha256)
            seen = self._head(sha256)
        if seen is None:
            raise UnavailableError("the warehouse's bucket does not show a file that it has just taken")
        source.unlink(missing_ok=True)
        return seen

    def remove(self, hashes: list[str]) -> None:
        list(self._lookers.map(self._delete, hashes))

    def listing(self) -> Generator[list[str], None, None]:
        with _as_outage():
            for page in self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=self._prefix
            ):
                names = (each["Key"].removeprefix(self._prefix) for each in page.get("Contents", []))
                yield [name for name in names if HASH.fullmatch(name)]

    def read_label(self) -> str:
        with _as_outage():
            try:
                found = self._client.get_object(Bucket=self._bucket, Key=f"{self._prefix}label")
            except self._client.exceptions.NoSuchKey:
                return ""
            return found["Body"].read().decode(errors="replace")

    def write_label(self, label: str) -> None:
        with _as_outage():
            self._client.put_object(Bucket=self._bucket, Key=f"{self._prefix}label", Body=label.encode())

    def _head(self, sha256: str) -> Seen | None:
        with _as_outage():
            try:
                found = self._client.head_object(Bucket=self._bucket, Key=self._prefix + sha256)
            except ClientError as error:
                if _code(error) in _ABSENT:
                    return None
                raise
        size = found["ContentLength"]
        return Seen(size, f"{size}/{found['ETag']}/{found['LastModified'].timestamp()}")

    def _delete(self, sha256: str) -> None:
        with _as_outage():
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + sha256)


def connect(settings: Settings) -> "S3Client":
    """With the settings' credentials or none: the library is left no other source, instance metadata least of all."""
    url = settings.url("S3_URL", "https", "http")
    access_key, secret_key = settings.require("S3_ACCESS_KEY"), settings.require("S3_SECRET_KEY")
    keep_secret(secret_key)
    session = botocore.session.Session(session_vars=_UNREAD)
    session.register_component("credential_provider", CredentialResolver([]))
    # The mode "auto" would ask the instance's metadata for its region.
    session.set_config_variable("defaults_mode", "legacy")
    session.set_config_variable("csm_enabled", False)
    config = Config(
        connect_timeout=3,
        read_timeout=30,
        retries={"mode": "standard", "total_max_attempts": 2},
        max_pool_connections=64,
        signature_version="s3v4",
        s3={"addressing_style": "path"},
        # Many compatible stores do not know the newer checksums, and every file is checked by its hash anyway.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    try:
        return boto3.Session(botocore_session=session).client(
            "s3",
            endpoint_url=url,
            region_name=settings.get("S3_REGION", "us-east-1"),
            aws_access_key_id=access_key,
            aws_secret_access_key=secret_key,
            config=config,
        )
    except (ValueError, BotoCoreError) as error:
        raise InvalidError(f"IDLEGRID_S3_URL or IDLEGRID_S3_REGION is wrong: {error}") from None


def _code(error: BaseException | None) -> str:
    return error.response.get("Error", {}).get("Code", "") if isinstance(error, ClientError) else ""


@contextmanager
def _as_outage() -> Iterator[None]:
    try:
        yield
    except (ClientError, BotoCoreError, Boto3Error, HTTPError) as error:
        code = _code(error) or _code(error.__context__)
        if code in _FULL:
            raise StorageFullError("storage full: the warehouse's bucket has no room for this file") from None
        raise UnavailableError(f"the warehouse cannot use its bucket ({code or type(error).__name__})") from error

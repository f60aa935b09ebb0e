"""The bucket from which the bootstrap machine fetches `bootstrap.ign`, which is too large for user data."""

import hashlib
from functools import partial

from nodesmith.api.core import Json
from nodesmith.cloud.errors import CloudError
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.providers.aws.formats import listed, tags_of
from nodesmith.providers.aws.install import firewall, names
from nodesmith.providers.aws.install.client import Aws
from nodesmith.providers.aws.install.context import BuildContext, Step, part

KEY = "bootstrap.ign"
LINK_LIFETIME = 3600


async def bucket_tags(aws: Aws, bucket: str, **parameters: object) -> dict[str, str] | None:
    """None if there is no such bucket."""
    try:
        return tags_of(await aws.call("s3", "GetBucketTagging", Bucket=bucket, **parameters), "TagSet")
    except CloudError as error:
        if error.code not in ("NoSuchBucket", "NoSuchTagSet"):
            raise
        return {} if error.code == "NoSuchTagSet" else None


def parts(works: BuildContext, ignition: bytes) -> list[InfraResource]:
    aws, bucket, group = works.aws, names.bucket(works.cluster.infra_id), firewall.group_part(works, names.NODE)
    digest = hashlib.sha256(ignition).hexdigest()

    def ours() -> Json:
        """Buckets' names are global, and the file holds the cluster's keys: it goes to no other account."""
        return {"ExpectedBucketOwner": works.found[group]["OwnerId"]}

    async def look_at_bucket() -> Presence | Step:
        if (tags := await bucket_tags(aws, bucket, **ours())) is None:
            return Presence.ABSENT
        if works.is_ours(tags):
            return Presence.READY
        tagging = {"TagSet": listed(tags | works.tags(bucket))}
        return partial(aws.call, "s3", "PutBucketTagging", Bucket=bucket, Tagging=tagging, **ours())

    async def look_at_file() -> Presence | Step:
        try:
            if (await aws.call("s3", "HeadObject", Bucket=bucket, Key=KEY, **ours()))["Metadata"].get(
                "sha256"
            ) == digest:
                return Presence.READY
        except CloudError as error:
            if error.code != "404":
                raise
        content = {"Body": ignition, "Metadata": {"sha256": digest}, "ServerSideEncryption": "AES256"}
        return partial(aws.call, "s3", "PutObject", Bucket=bucket, Key=KEY, **content, **ours())

    # S3 refuses to be told of its first region.
    where = {} if aws.region == "us-east-1" else {"LocationConstraint": aws.region}
    settings = {**where, "Tags": listed(works.tags(bucket))}
    create = partial(aws.call, "s3", "CreateBucket", Bucket=bucket, CreateBucketConfiguration=settings)
    container = part(f"bucket {bucket}", look_at_bucket, create, [group])
    return [container, part(f"object {bucket}/{KEY}", look_at_file, needs=[container.name])]


async def link(works: BuildContext) -> str:
    return await works.aws.account.presigned_url(names.bucket(works.cluster.infra_id), KEY, LINK_LIFETIME)

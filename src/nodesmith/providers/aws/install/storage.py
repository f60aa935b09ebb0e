"""Creates the bucket from which the bootstrap machine fetches `bootstrap.ign`, which is too large for user data."""

import hashlib
from functools import partial

from nodesmith.api.core import Json
from nodesmith.cloud.errors import CloudError
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.providers.aws.formats import listed, tags_of
from nodesmith.providers.aws.install import firewall, names
from nodesmith.providers.aws.install.client import Aws
from nodesmith.providers.aws.install.context import BuildContext, Step, infra_resource

KEY = "bootstrap.ign"
LINK_LIFETIME = 3600


async def bucket_tags(aws: Aws, bucket: str, **parameters: object) -> dict[str, str] | None:
    """Return a bucket's tags, or None if there is no such bucket."""
    try:
        return tags_of(await aws.call("s3", "GetBucketTagging", Bucket=bucket, **parameters), "TagSet")
    except CloudError as error:
        if error.code not in ("NoSuchBucket", "NoSuchTagSet"):
            raise
        return {} if error.code == "NoSuchTagSet" else None


def resources(context: BuildContext, ignition: bytes) -> list[InfraResource]:
    aws, bucket, group = context.aws, names.bucket(context.cluster.infra_id), firewall.group_title(context, names.NODE)
    digest = hashlib.sha256(ignition).hexdigest()

    def ours() -> Json:
        """Return the parameter that makes S3 refuse another account's bucket.

        Buckets' names are global, and the file holds the cluster's keys.
        """
        return {"ExpectedBucketOwner": context.found[group]["OwnerId"]}

    async def look_at_bucket() -> Presence | Step:
        if (tags := await bucket_tags(aws, bucket, **ours())) is None:
            return Presence.ABSENT
        if context.is_ours(tags):
            return Presence.READY
        tagging = {"TagSet": listed(tags | context.tags(bucket))}
        return partial(aws.call, "s3", "PutBucketTagging", Bucket=bucket, Tagging=tagging, **ours())

    async def look_at_file() -> Presence | Step:
        try:
            head = await aws.call("s3", "HeadObject", Bucket=bucket, Key=KEY, **ours())
            if head["Metadata"].get("sha256") == digest:
                return Presence.READY
        except CloudError as error:
            if error.code != "404":
                raise
        content = {"Body": ignition, "Metadata": {"sha256": digest}, "ServerSideEncryption": "AES256"}
        return partial(aws.call, "s3", "PutObject", Bucket=bucket, Key=KEY, **content, **ours())

    # S3 refuses a LocationConstraint that names its first region.
    where = {} if aws.region == "us-east-1" else {"LocationConstraint": aws.region}
    settings = {**where, "Tags": listed(context.tags(bucket))}
    create = partial(aws.call, "s3", "CreateBucket", Bucket=bucket, CreateBucketConfiguration=settings)
    container = infra_resource(f"bucket {bucket}", look_at_bucket, create, [group])
    return [container, infra_resource(f"object {bucket}/{KEY}", look_at_file, needs=[container.name])]


async def link(context: BuildContext) -> str:
    return await context.aws.account.presigned_url(names.bucket(context.cluster.infra_id), KEY, LINK_LIFETIME)

"""Putting a model on the Hub, with what its card must say."""

from oddframe.model.state import Model
from oddframe_registry.hub import push_bundle
from oddframe_registry.manifest import checked_manifest


def publish(
    model: Model, repo: str, *, private: bool, license: str | None, credit: str | None, limits: str | None
) -> str:
    fields = model.manifest.model_dump()
    fields["license"] = fields["license"] if license is None else license.lower()
    fields["limits"] = fields["limits"] if limits is None else limits
    if credit and credit not in fields["data"]["credit"]:  # what is there may be owed to others
        fields["data"]["credit"] = f"{credit} {fields['data']['credit']}".strip()
    manifest = checked_manifest(fields, where="nothing was published")
    return str(push_bundle(model.with_manifest(manifest).bundle(), repo, private=private))

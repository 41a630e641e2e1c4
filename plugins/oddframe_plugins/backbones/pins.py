"""The exact weights behind the named models. Any other timm model is pinned when it is first trained with."""

from oddframe import core

PINS = {
    pin.repo: pin
    for pin in [
        core.Pretrained(
            repo="timm/mobilenetv3_large_100.ra_in1k",
            commit="96f46a1c52932f27492dff66c72378eb99b443a7",
            sha256="f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
        ),
        core.Pretrained(
            repo="timm/densenet121.ra_in1k",
            commit="92007b6200e0b4a4fe68cb4e3947022a928aaaae",
            sha256="eae900d8ae5b3716efa7f443fcc692aeb5a7f01f72581835c03c8c495f9eda10",
        ),
        core.Pretrained(
            repo="timm/convnext_tiny.fb_in22k_ft_in1k",
            commit="bc48a87f119bae1b06418f5340bfa97ef75d4609",
            sha256="77b619e187de71bce58721689da0c009e84cc20677293d7d43105307e34d868a",
        ),
        core.Pretrained(
            repo="timm/vit_base_patch16_224.augreg2_in21k_ft_in1k",
            commit="063c6c38a5d8510b2e57df480445e94b231dad2c",
            sha256="32aa17d6e17b43500f531d5f6dc9bc93e56ed8841b8a75682e1bb295d722405b",
        ),
    ]
}

# They lose under half a point of accuracy in int8, at their own size. bench/precision.py measures it.
GOOD_IN_INT8 = {
    PINS["timm/convnext_tiny.fb_in22k_ft_in1k"].sha256,
    PINS["timm/vit_base_patch16_224.augreg2_in21k_ft_in1k"].sha256,
}

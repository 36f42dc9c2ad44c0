"""A network as each of PaddleSlim's quantizers saves it: `folder`/inference.pdmodel, with its weights."""

import contextlib

import paddle
import paddleslim

from support.small_networks import saved


@contextlib.contextmanager
def _static_mode():
    paddle.enable_static()
    try:
        programs = paddle.static.program_guard(paddle.static.Program(), paddle.static.Program())
        with programs, paddle.static.scope_guard(paddle.static.Scope()):
            yield paddle.static.Executor(paddle.CPUPlace())
    finally:
        paddle.disable_static()


def by_qat(network, images, folder, **config):
    """The forward passes of training set the ranges. The weights stay, so that they can be compared."""
    qat = paddleslim.QAT(config)
    qat.quantize(network)
    network.train()
    for layer in network.sublayers():
        if isinstance(layer, paddle.nn.BatchNorm2D):
            layer.eval()
    for _ in range(20):
        network(paddle.to_tensor(images))
    network.eval()
    spec = paddle.static.InputSpec([None, *images.shape[1:]], "float32", "x")
    with paddle.static.scope_guard(paddle.static.Scope()):
        qat.save_quantized_model(network, str(folder / "inference"), [spec])
    return folder


def by_quant_aware(network, images, folder, **config):
    """A weight's range can be a moving average here, which takes many steps to settle."""
    config["quantize_op_types"] = ["conv2d", "depthwise_conv2d", "matmul_v2"]
    source = saved(network, folder.with_name(f"{folder.name}-float"), [None, *images.shape[1:]])
    with _static_mode() as executor:
        program, feeds, fetches = paddle.static.load_inference_model(str(source / "inference"), executor)
        training, testing = (
            paddleslim.quant.quant_aware(program, executor.place, config, for_test=for_test, return_program=True)
            for for_test in (False, True)
        )
        for _ in range(150):
            executor.run(training, {feeds[0]: images}, fetches)
        frozen = paddleslim.quant.convert(testing, executor.place, config)
        x, y = (frozen.global_block().var(name) for name in (feeds[0], fetches[0].name))
        paddle.static.save_inference_model(str(folder / "inference"), [x], [y], executor, program=frozen)
    return folder


def by_quant_post_static(network, images, folder, **options):
    source = saved(network, folder.with_name(f"{folder.name}-float"), [None, *images.shape[1:]])
    names = {"model_filename": "inference.pdmodel", "params_filename": "inference.pdiparams"}
    with _static_mode() as executor:
        x = paddle.static.data("x", [None, *images.shape[1:]], "float32")
        loader = paddle.io.DataLoader(
            [[image] for image in images], feed_list=[x], places=executor.place, return_list=False, batch_size=8
        )
        paddleslim.quant.quant_post_static(
            executor,
            str(source),
            str(folder),
            data_loader=loader,
            algo="abs_max",
            **names,
            **{f"save_{key}": name for key, name in names.items()},
            **options,
        )
    return folder


def by_quant_post_dynamic(network, images, folder):
    """It quantizes only the weights, and names its own files. Returns their folder."""
    source = saved(network, folder, [None, *images.shape[1:]])
    with _static_mode():
        paddleslim.quant.quant_post_dynamic(str(source), str(folder), "inference.pdmodel", "inference.pdiparams")
    return folder / "quantized_model"

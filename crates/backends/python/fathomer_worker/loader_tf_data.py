"""TensorFlow's tf.data: TFRecord shards, interleaved, shuffled and mapped in parallel."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import tensorflow as tf

from .loading import Epochs, Job, Stages, UnsupportedError

PACKAGES = ["tensorflow"]
BUFFER = 1000
CROP_TRIES = 10
KINDS = {"data": tf.string, "label": tf.int64, "id": tf.int64}
FEATURES = {name: tf.io.FixedLenFeature([], kind) for name, kind in KINDS.items()}

tf.config.set_visible_devices([], "GPU")


def convert(job: Job) -> None:
    if job.address:
        raise UnsupportedError("TensorFlow itself reads neither S3 nor a web server")
    for shard, samples in job.sharded_samples():
        with tf.io.TFRecordWriter(job.place(f"{shard:05}.tfrecord")) as writer:
            for number, label, data in samples:
                example = tf.train.Example()
                example.features.feature["data"].bytes_list.value.append(data)
                example.features.feature["label"].int64_list.value.append(label)
                example.features.feature["id"].int64_list.value.append(number)
                writer.write(example.SerializeToString())


def box(job: Job, size: Any) -> Any:
    """Top, left, height and width, drawn as torchvision draws them."""
    given, whole = job.transform, tf.cast(size, tf.float32)
    area = whole[0] * whole[1] * tf.random.uniform([CROP_TRIES], *given.area)
    aspect = tf.exp(tf.random.uniform([CROP_TRIES], *map(math.log, given.aspect)))
    tries = tf.round(tf.sqrt(tf.stack([area / aspect, area * aspect], 1)))
    fits = tf.reduce_all((tries >= 1) & (tries <= whole), 1)
    middle = tf.minimum(whole, tf.round(whole[::-1] * [1 / given.aspect[0], given.aspect[1]]))
    kept = tf.where(tf.reduce_any(fits), tries[tf.argmax(fits)], middle)
    place = tf.where(tf.reduce_any(fits), tf.random.uniform([2]), 0.5)
    start = tf.minimum(tf.floor(place * (whole - kept + 1)), whole - kept)
    return tf.cast(tf.concat([start, kept], 0), tf.int32)


def decode(job: Job, data: Any) -> Any:
    """With the resized crop's box, since only that part of a JPEG need be decoded."""

    def of_jpeg() -> Any:
        window = box(job, tf.image.extract_jpeg_shape(data)[:2])
        return tf.image.decode_and_crop_jpeg(data, window, 3, dct_method="INTEGER_ACCURATE")

    def of_any() -> Any:
        if job.raw:
            image = tf.reshape(tf.io.decode_raw(data, tf.uint8), [*job.raw, 3])
        else:
            image = tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE")
        if job.transform.shift is not None:
            return image
        return tf.image.crop_to_bounding_box(image, *tf.unstack(box(job, tf.shape(image)[:2])))

    if job.raw or job.transform.shift is not None:
        return of_any()
    return tf.cond(tf.io.is_jpeg(data), of_jpeg, of_any)


def augment(job: Job, image: Any) -> Any:
    given = job.transform
    if given.shift is None:
        image = tf.image.resize(image, [given.side] * 2, antialias=True)
    else:
        image = tf.pad(image, [[given.shift] * 2, [given.shift] * 2, [0, 0]])
        image = tf.image.random_crop(image, [given.side, given.side, 3])
    return tf.image.random_flip_left_right(image) if given.flip else image


def normaliser(job: Job) -> Callable[[Any], Any]:
    """Over whole rows, since broadcasting along three channels is slow."""
    side = job.transform.side
    mean = tf.constant([255 * mean for mean in job.transform.mean] * side)
    scale = tf.constant([1 / (255 * each) for each in job.transform.deviation] * side)

    def normalise(images: Any) -> Any:
        rows = tf.reshape(tf.cast(images, tf.float32), [-1, 3 * side])
        return tf.reshape((rows - mean) * scale, tf.shape(images))

    return normalise


def parse(record: Any) -> Any:
    return tf.io.parse_single_example(record, FEATURES)


def files(job: Job) -> list[str]:
    return [job.place(f"{shard:05}.tfrecord") for shard in range(job.shards())]


def open_loader(job: Job) -> Epochs:
    tf.random.set_seed(job.seed + job.rank)
    calls, normalise = job.workers or None, normaliser(job)

    def prepare(example: Any) -> Any:
        image = augment(job, decode(job, example["data"]))
        return image if job.raw else normalise(image), example["label"], example["id"]

    dataset = tf.data.Dataset.from_tensor_slices(files(job)).shard(job.ranks, job.rank)
    dataset = dataset.shuffle(job.shards())
    dataset = dataset.interleave(
        tf.data.TFRecordDataset, 4, num_parallel_calls=calls and min(calls, 4)
    )
    if job.classes is None:
        dataset = dataset.shuffle(BUFFER).map(lambda record: prepare(parse(record)), calls)
    else:
        classes = tf.constant(job.classes, tf.int64)
        dataset = dataset.map(parse).filter(lambda it: tf.reduce_any(it["label"] == classes))
        dataset = dataset.shuffle(BUFFER).map(prepare, calls)
    dataset = dataset.batch(job.batch)
    if job.raw:
        dataset = dataset.map(lambda images, *rest: (normalise(images), *rest))
    options = tf.data.Options()
    options.threading.max_intra_op_parallelism = 1
    if job.workers:
        options.threading.private_threadpool_size = job.workers
        dataset = dataset.prefetch(2)
    else:
        options.experimental_optimization.apply_default_optimizations = False
        options.autotune.enabled = False
    dataset = dataset.with_options(options)
    return lambda _: dataset


def stages(job: Job) -> Stages:
    normalise, options = normaliser(job), tf.data.Options()
    options.experimental_optimization.apply_default_optimizations = False
    options.threading.private_threadpool_size = 1
    records = tf.data.TFRecordDataset(files(job)).map(lambda record: parse(record)["data"])

    def through(work: Callable[[Any], Any], is_kept: bool) -> Callable[[int], object]:
        @cache
        def first(count: int) -> Any:
            some = records.take(count)
            return (some.cache() if is_kept else some).map(work).with_options(options)

        drain = tf.function(lambda dataset: dataset.reduce(0, lambda total, _: total + 1))
        return lambda count: drain(first(count))

    return [
        through(lambda data: data, False),
        through(lambda data: decode(job, data), True),
        through(lambda data: normalise(augment(job, decode(job, data))), True),
    ]


def settings(_: Job) -> dict[str, str]:
    return {"format": "TFRecord", "workers": "threads", "read_ahead": str(BUFFER)}

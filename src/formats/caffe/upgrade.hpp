#pragma once

namespace windlass::prototxt {
class Net;
}

namespace windlass::caffe {

/// Rewrites old syntax as today's: V1 `layers`, and transforms among a data layer's own options. Returns whether the
/// layers were V1. What it cannot rewrite stays in `layers`.
bool upgrade(prototxt::Net& net);

}  // namespace windlass::caffe

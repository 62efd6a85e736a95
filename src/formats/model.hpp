#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/objective.hpp"
#include "graph/net.hpp"

namespace windlass {

enum class Phase : std::uint8_t { train, test };

/// What a source's first field is made into before the net sees it. 0 leaves a value as it is stored. The net itself
/// then crops to `crop`, subtracts the mean, scales and mirrors.
struct ImageSteps {
  std::int64_t channels = 0;  // 1 or 3, in the order blue, green, red
  std::int64_t height = 0;    // resized to these
  std::int64_t width = 0;
  std::int64_t shorter_side = 0;  // or resized to this, keeping its proportions
  std::int64_t crop = 0;          // images of different sizes must be cropped by the reader
  bool random_crop = false;       // else centred
  std::int64_t padding = 0;       // zeros on each side, before a random crop
  float least_area = 0;           // if set, a random part of at least this share of the area is resized to `crop`
  bool mean_image = false;        // the net subtracts one, which is indexed as the uncropped image is
};

/// One data set that a phase reads.
struct NetSource {
  std::string place;                // "net.prototxt:12: mnist", to start a message with
  std::string path;                 // ready to open; empty if the net names none, and the user must
  std::vector<std::string> fields;  // the names of the fields to read
  std::vector<Field> declared;      // those fields with their shapes, if the net declares them; else empty
  std::int64_t batch = 1;
  std::string unreadable;  // if set, why `path` is of a kind that we do not read, and how to migrate
  ImageSteps images;
  bool image_list = false;                       // `path` has lines of `file label`
  std::string image_root;                        // to put before each such file's name
  std::map<std::string, std::string> fallbacks;  // for some fields, a name to try where the data lacks theirs
};

struct LayerSummary {
  struct Output {
    std::string name;
    Shape shape;
  };
  std::string name;
  std::string type;
  std::vector<Output> outputs;
  std::int64_t parameters = 0;  // a shared parameter counts for its first user
  double flops = 0;             // of one forward pass over the batch
};

/// The layers that have parameters, by what became of them when weights were loaded.
struct LoadedWeights {
  std::vector<std::string> loaded;
  std::vector<std::string> not_in_file;  // these keep their values
  std::vector<std::string> not_in_net;
};

/// A mean image whose file is not there. It is a frozen parameter instead, saved and loaded with the weights.
struct AbsentMean {
  std::string place;
  std::string path;
  std::string layer;  // its name in LoadedWeights
  std::string parameter;
  std::optional<std::size_t> training_field;  // whose mean it is, if training has it
};

struct NetSpec;

/// A net as the user wrote it, in any format. Read `sources`, open the data, `bind` its fields, then `build`.
/// Whatever is wrong with the net raises an InputError that names the file, line and layer.
class Model {
 public:
  virtual ~Model() = default;

  /// May be empty.
  virtual std::string name() const = 0;

  /// Never empty, and nearly always just one. Sample i of the phase is sample i of each source.
  virtual std::vector<NetSource> sources(Phase phase) const = 0;

  /// Gives a phase the fields of all its sources, in their order, and adds its parameters to the table.
  /// Bind a phase at most once, and training, if at all, before testing.
  virtual void bind(Phase phase, std::span<const Field> fields) = 0;

  /// The parameters of the phases bound so far.
  virtual const ParameterTable& parameters() const = 0;

  /// A bound phase at any batch size. Its metrics are the same, in the same order, at every size.
  virtual Net build(Phase phase, std::int64_t batch) const = 0;

  /// The layers of a bound phase.
  virtual std::vector<LayerSummary> describe(Phase phase, std::int64_t batch) const = 0;

  /// Those of the phases bound so far.
  virtual std::vector<AbsentMean> absent_means() const { return {}; }

  /// The same model, with the same parameters, whose test phase is this other net and is not yet bound.
  virtual std::unique_ptr<Model> with_test_net(const NetSpec& net) const = 0;

  /// For a format that holds weights beside the net: sets all parameters to those.
  virtual void load_own_weights(const Arenas& /*arenas*/) const {}

  /// Overwrites the parameters of the bound layers that the file has. Refuses a file that has none of them.
  virtual LoadedWeights load_weights(const std::string& path, const Arenas& arenas) const = 0;

  /// Each layer of the training phase by name, with all that defines it but paths and batch sizes. A run that
  /// continues compares these.
  virtual std::vector<std::pair<std::string, std::string>> layer_texts() const { return {}; }

  /// The name for a file that holds `serialize`'s result, such as "model.caffemodel".
  virtual std::string file_name() const = 0;

  /// The model with these weights and buffers, in the format that it came in.
  virtual std::string serialize(const Arenas& arenas) const = 0;
};

/// Where one phase's net is, and which of its layers to take.
struct NetSpec {
  std::string path;
  bool inside_solver = false;  // `path` is a solver that holds the net's text
  std::optional<int> level;
  std::vector<std::string> stages;
  std::optional<int> test_net_param;  // which of the solver's, if it is one
};

/// A test net after the first.
struct FurtherTest {
  NetSpec net;
  std::int64_t test_iter = 0;
};

struct ModelSpec {
  NetSpec train;
  NetSpec test;
  std::vector<FurtherTest> further_tests;
  Objective objective;

  /// Takes all nets from this file, keeping their levels and stages.
  void use_net(const std::string& path) {
    const auto redirect = [&](NetSpec& net) { net = {.path = path, .level = net.level, .stages = net.stages}; };
    redirect(train);
    redirect(test);
    for (FurtherTest& further : further_tests) redirect(further.net);
  }
};

/// Reads a model. Its dropout masks and augmentation follow `seed`.
std::unique_ptr<Model> load_model(const ModelSpec& spec, std::uint64_t seed);

}  // namespace windlass

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/net.hpp"

namespace windlass {

enum class Phase : std::uint8_t { train, test };

/// One data set that a phase reads.
struct NetSource {
  std::string place;                // "net.prototxt:12: mnist", to start a message with
  std::string path;                 // ready to open; empty if the net names none, and the user must
  std::vector<std::string> fields;  // the names of the fields to read
  std::vector<Field> declared;      // those fields with their shapes, if the net declares them; else empty
  std::int64_t batch = 1;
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

  /// Overwrites the parameters of the bound layers that the file has. Refuses a file that has none of them.
  virtual LoadedWeights load_weights(const std::string& path, const Arenas& arenas) const = 0;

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
};

struct ModelSpec {
  NetSpec train;
  NetSpec test;

  /// Takes both phases from this file, keeping their levels and stages.
  void use_net(const std::string& path) {
    train.path = test.path = path;
    train.inside_solver = test.inside_solver = false;
  }
};

/// Reads a model. Its dropout masks and augmentation follow `seed`.
std::unique_ptr<Model> load_model(const ModelSpec& spec, std::uint64_t seed);

}  // namespace windlass

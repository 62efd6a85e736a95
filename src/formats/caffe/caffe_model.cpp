#include "formats/caffe/caffe_model.hpp"

#include "formats/caffe/caffemodel.hpp"
#include "formats/caffe/layer.hpp"
#include "formats/caffe/lowering.hpp"

namespace windlass::caffe {
namespace {

/// A phase with no data layer reads, from data that the user names, what the other phase reads.
void borrow_sources(NetDefinition& borrower, const NetDefinition& lender) {
  if (!borrower.sources.empty()) return;
  if (lender.sources.empty()) borrower.net.refuse_at({}, "the net has no Data, HDF5Data or Input layer to run with");
  borrower.sources = lender.sources;
  for (Source& source : borrower.sources) {
    source.data.path.clear();
    source.data.unreadable.clear();
    source.phase = borrower.phase;
    source.data.images = for_phase(source.data.images, borrower.phase);
  }
}

class CaffeModel final : public Model {
 public:
  CaffeModel(const ModelSpec& spec, std::uint64_t seed)
      : train_{read_net(spec.train, Phase::train)}, test_{read_net(spec.test, Phase::test)}, key_{seed} {
    borrow_sources(train_.definition, test_.definition);
    borrow_sources(test_.definition, train_.definition);
  }

  std::string name() const override { return train_.definition.net.text("name"); }

  std::vector<NetSource> sources(Phase phase) const override {
    std::vector<NetSource> found;
    for (const Source& source : of(phase).definition.sources) found.push_back(source.data);
    return found;
  }

  void bind(Phase phase, std::span<const Field> fields) override {
    PhaseNet& own = phase == Phase::train ? train_ : test_;
    expect(own.fields.empty() && test_.fields.empty(), "a phase is bound once, and training first");
    std::size_t wanted = 0;
    for (const Source& source : own.definition.sources) wanted += source.data.fields.size();
    expect(fields.size() == wanted, "a phase is bound to the fields of all its sources");
    const Block state = own.definition.net.child("state");
    if (phase == Phase::train && phase_of(state, phase) != phase) {
      state.refuse_at("phase", "the net's state fixes its phase as TEST, so it cannot be trained");
    }
    lower(own.definition, fields, own.definition.sources.front().data.batch, key_, *registry_);
    own.fields.assign(fields.begin(), fields.end());
    registry_->training_is_bound = !train_.fields.empty();
  }

  const ParameterTable& parameters() const override { return registry_->table; }

  Net build(Phase phase, std::int64_t batch) const override { return lower_bound_phase(phase, batch).net; }

  std::vector<LayerSummary> describe(Phase phase, std::int64_t batch) const override {
    return lower_bound_phase(phase, batch).layers;
  }

  std::vector<AbsentMean> absent_means() const override { return registry_->absent_means; }

  std::unique_ptr<Model> with_test_net(const NetSpec& net) const override {
    auto other = std::make_unique<CaffeModel>(*this);
    other->test_ = {read_net(net, Phase::test)};
    borrow_sources(other->test_.definition, train_.definition);
    return other;
  }

  LoadedWeights load_weights(const std::string& path, const Arenas& arenas) const override {
    return load_stored_weights(path, *registry_, arenas);
  }

  std::vector<std::pair<std::string, std::string>> layer_texts() const override {
    std::vector<std::pair<std::string, std::string>> texts;
    for (const Source& source : train_.definition.sources) {
      for (const Source::Top& top : source.tops) {
        const std::string text = top.transform ? top.transform->as_text("mean_file") : "";
        if (!text.empty()) texts.emplace_back("the transform of " + top.name, text);
        if (top.transform && top.transform->has("mean_file"))
          texts.emplace_back("the mean of " + top.name, describe_mean(*top.transform, *registry_));
      }
    }
    for (const Block& layer : train_.definition.layers) texts.emplace_back(layer.text("name"), layer.as_text("name"));
    return texts;
  }

  std::string file_name() const override { return "model.caffemodel"; }

  std::string serialize(const Arenas& arenas) const override {
    return serialize_caffemodel(name(), *registry_, arenas);
  }

 private:
  struct PhaseNet {
    NetDefinition definition;
    std::vector<Field> fields;  // empty until it is bound
  };

  const PhaseNet& of(Phase phase) const { return phase == Phase::train ? train_ : test_; }

  Lowered lower_bound_phase(Phase phase, std::int64_t batch) const {
    const PhaseNet& own = of(phase);
    expect(!own.fields.empty(), "a phase is bound before it is built");
    BlobRegistry registry = *registry_;  // lowering finds every blob there, and adds none
    return lower(own.definition, own.fields, batch, key_, registry);
  }

  PhaseNet train_;
  PhaseNet test_;
  RandomKey key_;
  std::shared_ptr<BlobRegistry> registry_ = std::make_shared<BlobRegistry>();  // one for all test nets
};

}  // namespace

std::unique_ptr<Model> load_model(const ModelSpec& spec, std::uint64_t seed) {
  return std::make_unique<CaffeModel>(spec, seed);
}

}  // namespace windlass::caffe

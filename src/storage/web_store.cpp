#include "base/fail.hpp"
#include "storage/store.hpp"

namespace windlass::storage {
namespace {

[[noreturn]] void refuse_to_write(const Url& url) {
  refuse("{}: https:// is read only; write to a local path, swift:// or s3://", url.name());
}

/// Files, with no folders and no credentials but what a URL's query holds.
class WebStore final : public Store {
 public:
  std::string description() const override { return "a web server, read only"; }

  std::string address(const Url& url) override {
    return fmt::format("https://{}/{}{}", url.authority, percent_encoded(url.key, "/%!$&'()*+,;=:@"), url.query);
  }

  void remove(const Url& url) override { refuse_to_write(url); }

 protected:
  Page list_page(const Url&, const std::string&, Depth, const std::string&, std::size_t) override { return {}; }
  Reply put(const Url& url, std::string_view, IfExists) override { refuse_to_write(url); }
  Reply put_parts(const Url& url, const std::vector<std::string_view>&, IfExists) override { refuse_to_write(url); }
  void authorize(http::Request&) override {}
  bool adapt(const http::Request&, const http::Response&) override { return false; }

  std::string explain(const http::Response& response) const override {
    return response.status == 401 || response.status == 403 ? "access is denied" : "the server refuses";
  }
};

}  // namespace

std::shared_ptr<Store> web_store() { return std::make_shared<WebStore>(); }

}  // namespace windlass::storage

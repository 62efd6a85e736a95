# shellcheck shell=bash
# Swift on port 8080, with TempAuth, Keystone and its S3 interface, and Keystone on port 5000. Run by `control`.
# accounts.env gets the credentials that Keystone makes up.

keystone_url=http://127.0.0.1:5000/v3
mkdir -p disks/disk

cat >keystone.conf <<END
[DEFAULT]
use_stderr = true
[database]
connection = sqlite:////run/keystone.db
[identity]
password_hash_rounds = 4
[fernet_tokens]
key_repository = $PWD/keys
[fernet_receipts]
key_repository = $PWD/keys
[credential]
key_repository = $PWD/credential-keys
END

start_keystone() {
  local manage=(keystone-manage --config-file keystone.conf) keys
  for keys in keys credential-keys; do
    mkdir -m 700 "$keys"
    head -c 32 /dev/urandom | basenc --base64url | tr -d '\n' | tee "$keys/0" >"$keys/1"
  done
  "${manage[@]}" db_sync
  "${manage[@]}" bootstrap --bootstrap-password keystone-secret --bootstrap-region-id home \
    --bootstrap-public-url "$keystone_url" --bootstrap-internal-url "$keystone_url"
  exec keystone-wsgi-public --host 127.0.0.1 --port 5000 -- --config-file keystone.conf
}
start_keystone &>keystone.log &

# swift_settings KIND PORT
swift_settings() {
  cat <<END
[DEFAULT]
bind_ip = 127.0.0.1
bind_port = $2
workers = 0
user = root
swift_dir = $PWD
devices = $PWD/disks
mount_check = false
fallocate_reserve = 0
log_level = WARNING
[app:$1-server]
use = egg:swift#$1
END
}

memcached -u root -l 127.0.0.1 &>memcached.log &
python3 - <<'END'
from swift.common.ring import RingBuilder

for kind, port in (("object", 6200), ("container", 6201), ("account", 6202)):
    builder = RingBuilder(4, 1, 1)
    builder.add_dev({"region": 1, "zone": 1, "ip": "127.0.0.1", "port": port, "device": "disk", "weight": 1})
    builder.rebalance()
    builder.get_ring().save(f"{kind}.ring.gz")
END
port=6200
for server in object container account; do
  { swift_settings $server $((port++)) && printf '[pipeline:main]\npipeline = %s-server\n' $server; } >$server.conf
  swift-$server-server "$PWD/$server.conf" -v &>$server.log &
done

service_user="username = admin
password = keystone-secret
project_name = admin
user_domain_id = default
project_domain_id = default
auth_type = password
auth_url = $keystone_url"
filters="catch_errors gatekeeper healthcheck cache listing_formats authtoken s3api s3token keystoneauth tempauth copy bulk slo dlo"
{
  swift_settings proxy 8080
  # The long time-outs are for a machine that is busy with other tests.
  printf '%s\n' 'account_autocreate = true' 'node_timeout = 60' 'conn_timeout = 10' 'error_suppression_interval = 0'
  printf '[pipeline:main]\npipeline = %s proxy-server\n' "$filters"
  for filter in $filters; do
    echo "[filter:$filter]"
    case $filter in
      authtoken) printf '%s\n' 'paste.filter_factory = keystonemiddleware.auth_token:filter_factory' "$service_user" \
        "www_authenticate_uri = $keystone_url" 'delay_auth_decision = true' 'cache = swift.cache' ;;
      cache) printf '%s\n' 'use = egg:swift#memcache' 'memcache_servers = 127.0.0.1:11211' 'connect_timeout = 30' \
        'io_timeout = 30' 'pool_timeout = 30' ;;
      *) echo "use = egg:swift#$filter" ;;
    esac
    case $filter in
      s3api) printf '%s\n' 'max_bucket_listing = 7' 'location = test-region' ;; # so that short listings have pages
      s3token) printf '%s\n' "auth_uri = $keystone_url" "$service_user" 'secret_cache_duration = 3600' 'http_timeout = 60' ;;
      tempauth) printf '%s\n' 'reseller_prefix = TEMP' 'user_test_tester = tempauth-secret .admin' 'token_life = 5' ;;
      keystoneauth) echo 'operator_roles = admin' ;;
    esac
  done
} >proxy.conf
swift-proxy-server "$PWD/proxy.conf" -v &>proxy.log &

for port in 5000 6200 6201 6202 8080 11211; do await bash -c ": </dev/tcp/127.0.0.1/$port"; done

python3 - "$keystone_url" >accounts.env <<'END'
import json
import sys
from urllib.request import Request, urlopen

headers = {"Content-Type": "application/json"}


def post(path, body):
    return urlopen(Request(sys.argv[1] + path, json.dumps(body).encode(), headers))


def create(path, kind, **fields):
    return json.load(post(path, {kind: fields}))[kind]


admin = {"name": "admin", "domain": {"id": "default"}}
identity = {"methods": ["password"], "password": {"user": admin | {"password": "keystone-secret"}}}
login = post("/auth/tokens", {"auth": {"identity": identity, "scope": {"project": admin}}})
headers["X-Auth-Token"] = login.headers["X-Subject-Token"]
token = json.load(login)["token"]
user = f"/users/{token['user']['id']}"

service = create("/services", "service", type="object-store", name="swift")
url = "http://127.0.0.1:8080/v1/AUTH_%(project_id)s"
create("/endpoints", "endpoint", service_id=service["id"], interface="public", region_id="home", url=url)
application = create(f"{user}/application_credentials", "application_credential", name="trainer")
s3 = json.load(post(f"{user}/credentials/OS-EC2", {"tenant_id": token["project"]["id"]}))["credential"]
print(f"OS_PROJECT_ID={token['project']['id']}")
print(f"OS_APPLICATION_CREDENTIAL_ID={application['id']}")
print(f"OS_APPLICATION_CREDENTIAL_SECRET={application['secret']}")
print(f"AWS_ACCESS_KEY_ID={s3['access']}")
print(f"AWS_SECRET_ACCESS_KEY={s3['secret']}")
END

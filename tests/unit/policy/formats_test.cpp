#include <random>

#include "base/base64.h"
#include "base/error.h"
#include "base/text.h"
#include "policy/formats/fields.h"
#include "policy/formats/secrets.h"
#include "tests/support/catch.h"

namespace cordon::test {
namespace {

struct Sample {
  Format format;
  std::string text;
  std::string fields;  // KEY=VALUE, joined by bars
};

const std::vector<Sample>& samples() {
  static const std::vector<Sample> all{
      {Format::dotenv, "# hunter2\nexport A=1 # hunter2\nB=\"x\ny\"\nPASSWORD='hunter2'\nhunter2\n",
       "A=1|B=x\ny|PASSWORD=hunter2"},
      {Format::ini, "[a]\n; hunter2\nurls =\n  one\n  # hunter2\n  two\npassword: hunter2\n",
       "a urls=\n    one\n    two|a password=hunter2"},
      {Format::npmrc, "@a:registry=http://a.test/ ; hunter2\n//a.test/:_password=\"hunter2\"\nignore-scripts\n",
       "@a:registry=http://a.test/|//a.test/:_password=hunter2"},
      {Format::yarnrc, "# hunter2\n\"@a:registry\" \"http://a.test/\"\ntoken hunter2\n",
       "@a:registry=http://a.test/|token=hunter2"},
      {Format::properties, "! hunter2\nurl=https\\://a.\\\n  test\nmyPassword : hunter2\n",
       "url=https://a.test|myPassword=hunter2"},
      {Format::netrc, "# hunter2\nmachine a.test\n login me password hunter2\ndefault login x password hunter2\n",
       "a.test login=me|a.test password=hunter2"},
      {Format::json, "{\"a\": [1, null], // hunter2\n\"db\": {\"password\": \"hunter2\",},}\n",
       "a 0=1|db password=hunter2"},
      {Format::yaml, "# hunter2\nbase: &b {port: 80}\nuse: *b\nsecrets:\n  - |-\n    hunter2\n",
       "base port=80|secrets 0=hunter2"},
      {Format::toml, "# hunter2\n[[index]]\nname = 'a'\ntoken = \"hunter2\"\n", "index a name=a|index a token=hunter2"},
      {Format::xml, "<s><!-- hunter2 -->\n<v><id>a</id><password>hunter2</password></v><add key='k' value='1'/></s>\n",
       "s a id=a|s a password=hunter2|s k=1"},
      {Format::gradle, "// hunter2\nmaven { url = uri('http://a.test/'); name 'a'\n password = \"hunter2\" }\n",
       "maven a url=http://a.test/|maven a name=a|maven a password=hunter2"},
  };
  return all;
}

std::string listed(Format format, const std::string& text) {
  Strings fields;
  for (const Field& field : read_fields(format, text)) fields.push_back(field.key + "=" + field.value);
  return join(fields, "|");
}

std::string masked(Format format, const std::string& text) {
  return rewrite_fields(format, text, [](Field& field) { field.value = without_secrets(field.key, field.value); });
}

std::string each_byte(const std::string& text, std::string (*change)(char)) {
  std::string result;
  for (const char c : text) result += change(c);
  return result;
}

}  // namespace

TEST_CASE("each format gives the same fields however the file was saved") {
  for (const auto& [format, text, fields] : samples()) {
    const std::string crlf = each_byte(text, [](char c) { return c == '\n' ? "\r\n" : std::string(1, c); });
    const std::string utf16 = "\xFF\xFE" + each_byte(crlf, [](char c) { return std::string{c, '\0'}; });
    for (const std::string& saved : {text, crlf, "\xEF\xBB\xBF" + crlf, utf16, text.substr(0, text.size() - 1)})
      CHECK(listed(format, saved) == fields);
  }
}

TEST_CASE("a masked copy keeps its fields, and loses its secrets and comments") {
  for (auto [format, text, fields] : samples()) {
    const std::string copy = masked(format, text);
    INFO(copy);
    CHECK(!contains(copy, "hunter2"));
    CHECK(listed(format, copy) == fields.replace(fields.find("hunter2"), 7, kMaskedValue));
  }
}

TEST_CASE("secrets are told from settings by name and by shape") {
  const auto shown = [](const char* key, const char* value) {
    std::string text = without_secrets(key, value);
    for (std::size_t at = 0; (at = text.find(kMaskedValue)) != std::string::npos;)
      text.replace(at, kMaskedValue.size(), "*");
    return text;
  };
  for (const char* key :
       {"API_KEY", "stripe secretKey", "db pass", "SMTP_PW", "tokens 0", "secrets github", "_authToken"})
    CHECK(shown(key, "abc") == "*");
  for (const auto& [key, value] : {std::pair{"PORT", "3000"},
                                   {"TOKEN_TTL", "3600"},
                                   {"MAX_TOKENS", "4096"},
                                   {"AUTH", "true"},
                                   {"API_KEY", "${OTHER}"},
                                   {"jvmargs", "-Xmx2g -XX:+HeapDumpOnOutOfMemoryError"},
                                   {"target", "x86_64-unknown-linux-gnu"},
                                   {"url", "https://a.test:8443/@scope/0b1c2d3e-4f5a-6b7c-8d9e-0f1a2b3c4d5e/"}}) {
    CHECK(shown(key, value) == value);
  }
  CHECK(shown("X", "sk_live_4eC39HqLyjWDarjtT1zdp7dc") == "*");
  CHECK(shown("X", "-----BEGIN RSA PRIVATE KEY-----\nabc") == "*");
  CHECK(shown("DB", "postgres://app:a/b@db:5432/x") == "postgres://app:*@db:5432/x");
  CHECK(shown("DB", "jdbc:mysql://db/x?user=a&password=b&ssl=1") == "jdbc:mysql://db/x?user=a&password=*&ssl=1");
  CHECK(shown("DB", "Server=db;Password=a b;Pooling=true") == "Server=db;Password=*;Pooling=true");
  CHECK(shown("DB", "app:pw@tcp(db)/x") == "app:*@tcp(db)/x");
  CHECK(shown("DB", "Server=db;Password=a&b c;Pooling=true") == "Server=db;Password=*;Pooling=true");
  CHECK(shown("DB", "Server=db;Pwd='a;b';") == "Server=db;Pwd=*;");
  CHECK(shown("DB", "host=db password='a b' user=x") == "host=db password=* user=x");
  CHECK(shown("environment 0", "DB_PASSWORD=a&b") == "DB_PASSWORD=*");
  CHECK(shown("environment 0", "DB_PASSWORD=a;b") == "DB_PASSWORD=*");
  CHECK(shown("CONFIG", R"({"a": 1, "password": "x y"})") == R"({"a": 1, "password": "*"})");
  CHECK(shown("GOPROXY", "https://a:b@one.test,https://c@two.test") == "https://a:*@one.test,https://*@two.test");
  CHECK(shown("SLACK_WEBHOOK_URL", "https://hooks.test/a/b") == "https://hooks.test/*");
}

TEST_CASE("a number or a stage after a secret's name does not hide it") {
  for (const char* key : {"API_KEY2", "DB_PASS_PROD", "STRIPE_KEY_LIVE", "password prod", "env FOO_TOKEN value"})
    CHECK(without_secrets(key, "abc") == kMaskedValue);
  for (const char* key : {"PROD", "DB_HOST_PROD", "url prod", "env PORT value", "2"})
    CHECK(without_secrets(key, "abc") == "abc");
}

TEST_CASE("a generated key is masked under any name") {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::string bytes(24, '\0');
    for (char& c : bytes) c = static_cast<char>(random());
    for (const std::string& key : {to_hex(bytes), to_base64(bytes)}) CHECK(without_secrets("X", key) == kMaskedValue);
  }
}

TEST_CASE("a damaged file is refused without being quoted, or gives a copy that can be read") {
  constexpr std::string_view kInserted = "\"'\\\n #;=:[]{}<>&*-|/";
  std::mt19937 random(2);
  for (const Sample& sample : samples()) {
    for (int round = 0; round < 100; ++round) {
      std::string text = sample.text;
      for (int edit = 0; edit < 2; ++edit)
        text.replace(random() % text.size(), random() % 3, 1, kInserted[random() % kInserted.size()]);
      INFO(text);
      std::string copy;
      try {
        copy = masked(sample.format, text);
      } catch (const Error& error) {
        CHECK(!contains(error.what(), "hunter"));
        continue;
      }
      CHECK_NOTHROW(read_fields(sample.format, copy));
    }
  }
}

TEST_CASE("a Gradle script keeps the names that it looks up, and loses their fallbacks") {
  for (const char* const line :
       {"password = System.getenv('A') ?: 'hunter2'", "password project.findProperty('A') ?: 'hunter2'",
        "val password: String = System.getProperty('A', 'hunter2')"}) {
    const std::string copy = masked(Format::gradle, line);
    CHECK(contains(copy, "'A'"));
    CHECK(!contains(copy, "hunter2"));
  }
  for (const char* line : {"ext['repoPassword'] = 'hunter2'", "System.setProperty('https.proxyPassword', 'hunter2')"}) {
    CHECK_HAS(masked(Format::gradle, line), "Password'");
    CHECK_LACKS(masked(Format::gradle, line), "hunter2");
  }
  for (const char* line :
       {"password = providers.environmentVariable('A').get()", "password = System.env['A']", "password \"$mine\""})
    CHECK(masked(Format::gradle, line) == line);
}

TEST_CASE("a letter outside ASCII is no white space in TOML") {
  CHECK_THROWS_AS(read_fields(Format::toml, "caf\u00e9 = 1"), Error);
  CHECK_THROWS_AS(read_fields(Format::toml, "\u00e9"), Error);
  CHECK(read_fields(Format::toml, "a = \"\"\"\\\n  \u00e9\"\"\"").at(0).value == "\u00e9");
}

TEST_CASE("a file of settings past a limit is refused") {
  CHECK_THROWS_AS(read_fields(Format::dotenv, std::string(kMaxSettingsBytes + 1, '\n')), Error);
  const std::string brackets(100000, '[');
  CHECK_THROWS_AS(read_fields(Format::json, brackets), Error);
  CHECK_THROWS_AS(read_fields(Format::yaml, brackets), Error);
  CHECK_THROWS_AS(read_fields(Format::toml, "a = " + brackets), Error);
  CHECK_THROWS_AS(read_fields(Format::toml, each_byte(brackets, [](char) { return std::string("a."); }) + "a = 1"),
                  Error);
  const std::string opened = each_byte(brackets, [](char) { return std::string("<a>"); });
  CHECK_THROWS_AS(read_fields(Format::xml, opened + each_byte(brackets, [](char) { return std::string("</a>"); })),
                  Error);
}

}  // namespace cordon::test

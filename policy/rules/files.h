#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "policy/rules/access.h"
#include "policy/rules/path_pattern.h"
#include "policy/rules/verdict.h"

// The file rules of a policy, and the pure functions that decide by them. Every path is canonical.
namespace cordon {

enum class GrantKind : std::uint8_t {
  tree,
  file,     // follows the path; if writable, it also covers the lock and temporary files of an atomic save
  scratch,  // a tree whose content is not the user's work: temp directories and caches
  device,   // can be opened, but not replaced or changed
};

struct Grant {
  std::string path;
  Access access = Access::read;
  GrantKind kind = GrantKind::tree;
  Origin origin;
  bool executable = true;
  bool create = false;   // made when the run starts
  bool movable = false;  // another sandbox of the run may rename it, and the right to write must not go along
  bool live = false;     // given after the launch, so Landlock knows nothing of it

  bool is_tree() const { return kind == GrantKind::tree || kind == GrantKind::scratch; }
  bool covers(std::string_view candidate) const;
};

enum class Lifting : std::uint8_t { by_bypass, by_its_author, never };

// How a hidden path is kept out of a grant that lets it be read.
enum class Hiding : std::uint8_t {
  none,
  by_splitting,  // its siblings are granted instead
  by_name,       // the name in each open must be checked: it is a glob, or its siblings may change
};

// Whether a hidden file's readers are given a copy without its secrets.
enum class Substitute : std::uint8_t {
  none,
  masked,  // where a grant lets it be read, and nothing else hides it
  served,  // with or without a grant, and in spite of a built-in rule
};

struct Restriction {
  PathPattern pattern;
  bool hides = false;  // every restriction protects
  Origin origin;
  Lifting lifting = Lifting::by_bypass;
  bool git_config = false;     // may be replaced by a copy whose changes are harmless
  bool git_rewrites = false;   // git writes it afresh at each checkout, with the content that it has
  bool names_visible = false;  // a listing of the directories around it gives nothing away
  Strings exceptions;
  Substitute substitute = Substitute::none;
  bool git_hooks = false;      // a directory of them, which installers write to
  bool git_directory = false;  // covers only what policy/rules/git_directory.h does not leave free

  Reach reach(std::string_view path) const;
  // Whether it takes anything away from this grant.
  bool affects(const Grant& grant) const;
  Hiding hiding_in(const Grant& grant) const;
};

enum class SocketScope : std::uint8_t { file, directory, subtree };

struct SocketGrant {
  std::string path;
  SocketScope scope = SocketScope::file;
  bool bind = false;
  Origin origin;
};

struct FilePolicy {
  std::vector<Grant> grants;
  std::vector<Restriction> restrictions;  // those that some grant reaches
  std::vector<Restriction> inactive;      // the others, which only shape explanations and approvals
  std::vector<Restriction> git_directories;
  std::vector<SocketGrant> sockets;
  Strings quiet;  // refusals beneath these are routine
  bool read_only = false;
  std::string listed_above;     // if set, the directories above it can be listed
  std::string case_blind_tree;  // a writable tree with restrictions, if any, where a file has several spellings
  bool hides_by_name = false;   // some restriction's Hiding is by_name
};

struct FileDecision {
  const Grant* grant = nullptr;  // the narrowest that gives the access
  const Restriction* restriction = nullptr;

  bool allowed() const { return grant != nullptr && restriction == nullptr; }
};

// `access` is read or write, not both.
FileDecision decide_file(const FilePolicy& files, std::string_view path, Access access);

// Creating, removing or renaming the name itself, which for the top of a granted tree needs a grant above it.
FileDecision decide_name(const FilePolicy& files, std::string_view path);

// The first restriction that reaches `path` at least this far.
const Restriction* find_restriction(const std::vector<Restriction>& restrictions, std::string_view path, Reach least,
                                    bool hiding_only = false);

// True if this move could bring a restricted path into being, given the right thing to move.
bool moves_nearer_restriction(const FilePolicy& files, std::string_view from, std::string_view to);

// True if any name may be made at any depth beneath `directory`.
bool is_wholly_writable(const FilePolicy& files, std::string_view directory);

// True if a glob could restrict the last name of `path` in some directory beneath the one that holds it.
bool is_restricted_deeper(const FilePolicy& files, std::string_view path);

// A glob can match a symlink without matching what it leads to. Going through such a link counts as a match.
const Restriction* find_matched_link(const FilePolicy& files, const Strings& links, bool hiding_only);

// Whether readers of `path`, reached through `links`, may be given a copy. Any stricter rule wins.
Substitute substitute_for(const FilePolicy& files, std::string_view path, const Strings& links);

// `fix_path` is what a flag should name: the file itself, or a directory.
Verdict explain_file(const FilePolicy& files, const FileDecision& decision, Access access, std::string_view fix_path,
                     bool fix_is_directory);

// For a unix socket that the sandbox did not bind itself.
const SocketGrant* find_socket_grant(const FilePolicy& files, std::string_view path, bool bind);
Verdict socket_verdict(const FilePolicy& files, const std::string& path);

// The git directory that holds `path`, unless its rule is lifted there.
const Restriction* find_git_directory(const FilePolicy& files, std::string_view path);

// cordon writes a copy under such a name, and renames it over a protected file. No sandbox may touch one.
inline constexpr std::string_view kFreshPrefix = ".cordon-fresh-";
bool is_fresh_copy(std::string_view path);

std::string_view access_name(Access access);

}  // namespace cordon

#pragma once

#include <string>

#include "audit/read/summary.h"
#include "audit/verify/verify.h"
#include "cli/flags/command.h"

// What the files of `cordon audit` share.
namespace cordon {

std::string outcome_of(const RunSummary& run);

void define_audit_reading(Command& audit);
void define_audit_proving(Command& audit);

// One self-contained page, with no script.
std::string audit_report_html(const AuditStore& store, const RunSummary& run, const Verification& verification);

}  // namespace cordon

#pragma once

namespace windlass {

/// From now on, a mapped file that cannot be read any more ends the process with its name and status 2.
void report_faults_of_mapped_files();

}  // namespace windlass

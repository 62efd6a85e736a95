windlass_test(report SOURCES report_test.cpp LIBRARIES windlass_report)
windlass_python_test(Report readers_test.py Folders Chromium TensorBoard)

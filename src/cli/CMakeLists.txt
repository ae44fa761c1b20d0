add_executable(joules_cli
  child.c costly.c dashboard.c doctor.c follow.c helper.c job.c keeper.c main.c message.c monitor.c
  options.c outlet.c probe.c probe_capture.c probe_findings.c probe_fixture.c probe_report.c
  probe_series.c record.c relay.c run.c screen.c signals.c steps.c summary.c tally.c tap.c view.c
  view_rows.c witness.c wrap.c)
target_link_libraries(joules_cli PRIVATE joules_steps joules_core util)
set_target_properties(joules_cli PROPERTIES
  OUTPUT_NAME joules
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

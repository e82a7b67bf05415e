use isotach_fuzz::fuzz;
use isotach_import::{Request, import};

const ECFLOW: &str = "suite s
  edit ECF_HOME '/tmp/x'
  limit disk 2
  family main
    repeat date YMD 20270101 20270131 1
    inlimit /s:disk
    task prep
      time 02:40
      event 1 ready
      late -s +00:15 -a 03:00 -c +02:00
    task model
      trigger prep == complete or (prep:ready and ../main/prep != aborted)
      meter step 0 24 24
    family post
      task p006
        trigger ../model:step ge 6 + 0
      task p012
        trigger ../model:step >= 12
        complete ../model == aborted
        day monday
    endfamily
  endfamily
endsuite
";

const ROCOTO: &str = r#"<?xml version="1.0"?>
<!DOCTYPE workflow [<!ENTITY HOME "/data">]>
<workflow realtime="F" scheduler="slurm" cyclethrottle="2">
  <log>log</log>
  <cycledef group="all">202701010000 202701020000 06:00:00</cycledef>
  <task name="prep" cycledefs="all" maxtries="2">
    <command>&HOME;/prep <cyclestr offset="-06:00:00">@Y@m@d@H</cyclestr></command>
    <nodes>2:ppn=4</nodes>
    <walltime>00:30:00</walltime>
    <memory>4G</memory>
    <dependency><or><datadep age="120"><cyclestr>&HOME;/@H</cyclestr></datadep><timedep><cyclestr offset="3600">@Y@m@d@H@M@S</cyclestr></timedep></or></dependency>
  </task>
  <metatask name="post" mode="serial">
    <var name="f">000 006 012</var>
    <task name="post_#f#">
      <command>post #f#</command>
      <cores>1</cores>
      <envar><name>F</name><value>#f#</value></envar>
      <dependency><and><taskdep task="prep"/><metataskdep metatask="post" cycle_offset="-06:00:00" threshold="0.5"/></and></dependency>
    </task>
  </metatask>
</workflow>
"#;

fn fuzz_definition(sample: &str, words: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let (source, output) = (folder.path().join("suite"), folder.path().join("out"));
    let convert = |bytes: &[u8]| {
        std::fs::write(&source, bytes).unwrap();
        let request = Request {
            source: &source,
            output: &output,
            folders: &[],
            overlay: None,
            history: None,
            folds: true,
        };
        import(&request).map(drop).map_err(|problems| problems.to_string())
    };
    convert(sample.as_bytes()).unwrap();
    fuzz(&[sample], words, |bytes| drop(convert(bytes)));
}

#[test]
fn fuzzed_ecflow_definitions() {
    let words = [
        "family",
        "endfamily",
        "task",
        "trigger",
        "repeat",
        "cron",
        "(",
        ")",
        "..",
        "/",
        ":",
        " not ",
        "%",
        "\\\n",
    ];
    fuzz_definition(ECFLOW, &words);
}

#[test]
fn fuzzed_rocoto_definitions() {
    fuzz_definition(ROCOTO, &["#f#", "#", "@", "@Y", "&HOME;", ":", "-", "+", "*", " ", "not", "some"]);
}

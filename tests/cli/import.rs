//! `isotach import`, judged by what `check`, `plan` and `run` make of its output.

use serde_json::Value;

use crate::support::Sandbox;

/// A Friday.
const DAY: &str = "2027-01-01";
const TEN_MINUTES_EACH: &str = "tasks:\n  \"*\": {runtime: 10m}\n";

/// Imports into `out`, with every task taking ten minutes.
fn imported(name: &str, source: &str, options: &[&str]) -> (Sandbox, Value) {
    let sandbox = Sandbox::new();
    sandbox.write(name, source);
    sandbox.write("out/import.overlay", TEN_MINUTES_EACH);
    let report = import(&sandbox, name, options);
    (sandbox, report)
}

fn import(sandbox: &Sandbox, name: &str, options: &[&str]) -> Value {
    let report = sandbox
        .run(&[&["import", name, "--output", "out", "--json"], options].concat())
        .expect_code(0)
        .json();
    for file in report["files"].as_array().unwrap() {
        sandbox.run(&["check", file.as_str().unwrap()]).expect_code(0);
    }
    report
}

fn rocoto(cycles: &str, tasks: &str) -> (Sandbox, Value) {
    let tasks = tasks.replace("<t ", "<task maxtries='1' ").replace("</t>", "<command>true</command></task>");
    let tasks = tasks.replace("<d>", "<dependency>").replace("</d>", "</dependency>");
    imported("s.xml", &format!("<workflow realtime='T' scheduler='slurm'>{cycles}\n{tasks}</workflow>"), &[])
}

/// `a 00:00, b 00:10` for the tasks that the plan of the cycle at that hour runs, by name.
fn starts(sandbox: &Sandbox, hour: &str) -> String {
    let cycle = format!("{DAY}T{hour}:00:00Z");
    let plan = sandbox
        .run(&["plan", "out/s.yaml", "--cycle", &cycle, "--nodes", "64", "--json"])
        .expect_code(0)
        .json();
    let start = |task: &Value| Some(format!("{} {}", task["id"].as_str()?, &task["start"].as_str()?[11..16]));
    let mut starts: Vec<String> = plan["tasks"].as_array().unwrap().iter().filter_map(start).collect();
    starts.sort();
    starts.join(", ")
}

fn noted_lines(report: &Value, fate: &str) -> Vec<u64> {
    let notes = report["notes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|note| note["fate"] == fate && note["construct"] != "script");
    notes.map(|note| note["line"].as_u64().unwrap()).collect()
}

fn refused(name: &str, source: &str, place: &str, cause: &str) {
    let sandbox = Sandbox::new();
    sandbox.write(name, source);
    sandbox
        .run(&["import", name, "--output", "out"])
        .expect_code(2)
        .expect_stderr(place)
        .expect_stderr(cause);
    assert!(!sandbox.path("out").exists());
}

#[test]
fn ecflow_triggers_meters_times_and_limits_give_the_same_order() {
    let source = "suite s
          limit one 1
          family v1.0
            task model
              meter step 0 100
              time 01:00
            task half; trigger model:step ge 50  # two statements
          endfamily
          family post
            inlimit one
            trigger v1.0 == complete
            task a
            task b
          endfamily
          task either
            trigger /s/post == complete or \\
                    v1.0/model == active and :TIME >= 0105
          task mondays
            day monday";
    let (sandbox, report) = imported("s.def", source, &[]);
    assert_eq!(report["tasks"], 6);
    assert_eq!(
        starts(&sandbox, "00"),
        "either 01:05, post/a 01:15, post/b 01:25, v1_0/half 01:05, v1_0/model 01:00"
    );
}

#[test]
fn what_cannot_be_carried_over_is_listed_marked_and_held_until_the_overlay_releases_it() {
    let source = "suite s
        task a
          event e
        task flag
          trigger a<flag>late
        task unset
          trigger a == complete and not a:e
        task suspended
          defstatus suspended
        task x
          trigger y == complete
        task y
          trigger x == complete";
    let (sandbox, report) = imported("s.def", source, &[]);
    assert_eq!(noted_lines(&report, "omitted"), [5, 7, 11]);
    assert!(sandbox.read("out/s.yaml").contains("# s.def:5: not carried over"));
    assert_eq!(starts(&sandbox, "00"), "a 00:00");

    sandbox.write("out/import.overlay", format!("{TEN_MINUTES_EACH}  flag: {{release: after 2h}}\n"));
    import(&sandbox, "s.def", &[]);
    assert_eq!(starts(&sandbox, "00"), "a 00:00, flag 02:00");
}

#[test]
fn a_task_that_is_complete_without_running_releases_those_behind_it() {
    let source = "suite s
        family f
          task off; defstatus complete
          task on
        endfamily
        task after_off; trigger f/off == complete
        task after_all; trigger f == complete";
    let (sandbox, _) = imported("s.def", source, &[]);
    assert_eq!(starts(&sandbox, "00"), "after_all 00:10, after_off 00:00, f/on 00:00");
}

#[test]
fn the_first_of_the_cycles_written_out_waits_for_the_last_of_the_day_before() {
    let source = "suite s
        family 00; task t; trigger ../12/t == complete; endfamily
        family 12; task t; trigger ../00/t == complete; time 12:00; endfamily";
    let (sandbox, report) = imported("s.def", source, &[]);
    assert!(sandbox.read("out/s.yaml").contains("12/t[-24h]"));
    assert_eq!(noted_lines(&report, "changed"), [2]);
    assert_eq!(starts(&sandbox, "00"), "00/t 00:00, 12/t 12:00");
}

#[test]
fn repeats_become_cycles_or_passes_that_take_turns() {
    let source = "suite s
        family main
          repeat date YMD 20270101 20270131
          task t; repeat integer N 0 12 6
        endfamily
        family lag
          repeat date YMD 20270101 20270131
          trigger main:YMD > :YMD
          task t
        endfamily";
    let (sandbox, _) = imported("s.def", source, &[]);
    assert!(
        sandbox
            .read("out/s.yaml")
            .contains("cycles: {every: 24h, start: 20270101T0000Z, end: 20270131T0000Z}")
    );
    assert_eq!(
        starts(&sandbox, "00"),
        "lag/t 00:30, main/t[N=0] 00:00, main/t[N=12] 00:20, main/t[N=6] 00:10"
    );
}

#[test]
fn folding_changes_the_length_of_the_file_and_not_its_plan() {
    let mut source = String::from("suite s\ntask model\nmeter step 0 100\n");
    for member in 1..=6 {
        source += &format!("family ens_mem{member:02}\nedit MEMBER {member}\n");
        for step in [5, 10, 20, 30, 40, 100] {
            let odd_one = if step == 20 { "and ../model == complete" } else { "" };
            source += &format!(
                "task post_f{step:03}\ntrigger ../model:step >= {step} {odd_one}\nedit NEXT {:03}\n",
                step + 1
            );
        }
        source += "task early\ntrigger post_f005 == complete and post_f010 == complete and post_f030 == complete\nendfamily\n";
    }
    let (folded, _) = imported("s.def", &source, &[]);
    let (plain, _) = imported("s.def", &source, &["--no-fold"]);
    let text = folded.read("out/s.yaml");
    for part in ["each: {mem: 01..06}", "model.step >= f", "{f+1:03}", "post[f=005..030]", "post_f020"] {
        assert!(text.contains(part), "no {part} in {text}");
    }
    let mut unfolded = starts(&folded, "00");
    for line in folded.read("out/import-names.tsv").lines() {
        let [original, _, ours] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        unfolded = unfolded.replace(&format!("{ours} "), &format!("{} ", &original[3..]));
    }
    let mut unfolded: Vec<&str> = unfolded.split(", ").collect();
    unfolded.sort_unstable();
    assert_eq!(unfolded.join(", "), starts(&plain, "00"));
}

const HEAD: &str = "#!/bin/bash\nset -e\necflow_client --init=$$\nfail() { ecflow_client --abort=trap; trap 0; exit 0; }\ntrap fail 0\n";
const TAIL: &str = "ecflow_client --complete\ntrap 0\n";

fn with_scripts(source: &str, scripts: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("def/s.def", source);
    sandbox.write("ecf/include/head.h", HEAD);
    sandbox.write("ecf/include/tail.h", TAIL);
    for (name, body) in scripts {
        sandbox.write(&format!("ecf/{name}.ecf"), format!("%include <head.h>\n{body}\n%include <tail.h>\n"));
    }
    import(&sandbox, "def/s.def", &["--scripts", "ecf"]);
    sandbox
}

#[test]
fn ecflow_scripts_run_unchanged() {
    let source = "suite s
        edit ECF_FILES /on/another/machine
        edit PATH '/%AREA%/%TASK%'
        edit AREA alps
        task a; event 1 ready; event nothing; meter step 0 9; label info ''
        task b; trigger a:ready and a:step >= 3
        task spared; trigger a == complete; complete a:ready
        task last; trigger b == complete and spared == complete";
    let a = "ecflow_client --event=1\necflow_client --meter step 3\necflow_client --label=info half way\nuntil [ -e b.txt ]; do sleep 0.05; done";
    let b = "%manual\nexit 1\n%end\necho '%PATH% %UNSET:100%%% %ECF_NAME%' >b.txt";
    let sandbox = with_scripts(
        source,
        &[("a", a), ("b", b), ("spared", "touch spared.txt"), ("last", "touch last.txt")],
    );
    sandbox.run(&["run", "out/s.yaml", "--state", "state", "--cores", "2"]).expect_code(0);
    sandbox.run(&["status", "--state", "state", "--all"]).expect_stdout("info: half way");
    assert_eq!(sandbox.read("out/b.txt"), "/alps/b 100% /s/b\n");
    assert!(sandbox.path("out/last.txt").exists() && !sandbox.path("out/spared.txt").exists());
}

#[test]
fn a_script_that_aborts_and_exits_zero_has_failed() {
    let sandbox = with_scripts("suite s\ntask a\nedit ECF_TRIES 1", &[("a", "false")]);
    sandbox.run(&["run", "out/s.yaml", "--state", "state"]).expect_code(1);
}

#[test]
fn batch_directives_become_resources() {
    let pbs = "#PBS -l place=vscatter,select=%NODES%:ncpus=120:mem=500GB\n#PBS -l walltime=02:30:00";
    let slurm = "#SBATCH -N 2 --ntasks-per-node=4 -c 8\n#SBATCH --time=1-12";
    let sandbox =
        with_scripts("suite s\nedit NODES 112\ntask pbs\ntask slurm", &[("pbs", pbs), ("slurm", slurm)]);
    let text = sandbox.read("out/s.yaml");
    for part in [
        "{nodes: 112, cores: 120, memory: 500GiB}",
        "time_limit: 2h30m",
        "{nodes: 2, cores: 32}",
        "time_limit: 36h",
    ] {
        assert!(text.contains(part), "no {part} in {text}");
    }
}

#[test]
fn no_file_is_read_outside_the_folders_given() {
    let sandbox = Sandbox::new();
    let private = sandbox.write("private/notes", "not for import");
    sandbox.write("def/s.def", "suite s\ntask a");
    sandbox.write("def/s/a.ecf", format!("%include {}\n%include <../private/notes>\n", private.display()));
    import(&sandbox, "def/s.def", &[]);
    assert!(!sandbox.read("out/scripts/a.ecf").contains("not for import"));

    sandbox.write(
        "def/s.xml",
        "<!DOCTYPE workflow [<!ENTITY E SYSTEM '../private/notes'>]>\n<workflow>&E;</workflow>",
    );
    sandbox
        .run(&["import", "def/s.xml", "--output", "out"])
        .expect_code(2)
        .expect_stderr("s.xml:2")
        .expect_stderr("--scripts");
}

#[test]
fn a_broken_source_gets_an_error_that_names_the_line() {
    refused("s.def", "suite s\ntask a\n  trigger b == complete", "s.def:3", "`b` names no node");
    refused("s.def", "suite s\ntask a\n  trigger (a == complete", "s.def:3", "expected `)`");
    refused("s.def", "suite s\n  tsak a", "s.def:2", "not an ecFlow keyword");
    refused("s.xml", "<workflow>\n<task>\n</workflow>", "s.xml:3", "not well-formed");
    refused("s.xml", "<!DOCTYPE w [<!ENTITY A '&A;'>]>\n<workflow>&A;</workflow>", "s.xml:2", "holds itself");
}

#[test]
fn what_ecflow_refuses_is_refused() {
    for (lines, cause) in [
        ("event e\nevent e", "declared twice"),
        ("repeat integer I 1 2\nrepeat integer J 1 2", "has a `repeat` already"),
        ("\nmeter m 10 0", "least value"),
        ("\ntime 10:00 09:00 00:10", "first, last and step"),
        ("\ndate 31.2.2027", "no day"),
        ("\nrepeat date YMD 20270105 20270101", "leads away"),
    ] {
        refused("s.def", &format!("suite s\ntask a\n{lines}"), "s.def:4", cause);
    }
}

#[test]
fn a_mistyped_rocoto_dependency_is_refused_rather_than_loosened() {
    for (dependency, cause) in [
        ("<and/>", "holds no dependency"),
        ("a", "not text"),
        ("<not><false/><true/></not>", "exactly one"),
        ("<taskdep task='a' cycleoffset='-6:00:00'/>", "no `cycleoffset`"),
        ("<taskdep task='a' state='suceeded'/>", "a state is"),
        ("<some threshold='50'><true/></some>", "from 0 to 1"),
    ] {
        let task = format!("<task name='a'><command>x</command><dependency>{dependency}</dependency></task>");
        refused("s.xml", &format!("<workflow>{SIX_HOURLY}\n{task}</workflow>"), "s.xml:2", cause);
    }
}

#[test]
fn a_checkpoint_and_statements_that_share_a_line_are_read() {
    let source = "defs_state MIGRATE\nedit SITE 'north' # server\nsuite s\n\
                  task a; edit N 1; event 01 go; task b; trigger a:1 and a == complete\nendsuite";
    let (sandbox, _) = imported("s.def", source, &[]);
    assert_eq!(starts(&sandbox, "00"), "a 00:00, b 00:10");
    assert!(sandbox.read("out/s.yaml").contains("SITE: north"));
}

#[test]
fn a_trigger_on_a_whole_suite_waits_for_its_members() {
    let source = "suite up\ntask a\ntask b\nendsuite\nsuite s\ntask c\ntrigger /up == complete\nendsuite";
    let (sandbox, _) = imported("s.def", source, &[]);
    let workflow = sandbox.read("out/s.yaml");
    assert!(workflow.contains("up:a") && workflow.contains("up:b"), "{workflow}");
}

#[test]
fn rocoto_cycles_come_by_day_or_weekday_by_duration_and_at_odd_steps() {
    let (sandbox, _) = rocoto(
        "<cycledef group='either'>0 0 15 * * 5</cycledef>\
         <cycledef group='hit'>202612270000 20:00:00:00 120:00:00</cycledef>\
         <cycledef group='miss'>202612280000 202702010000 120:00:00</cycledef>",
        "<t name='friday' cycledefs='either'></t><t name='hit' cycledefs='hit'></t>\
         <t name='miss' cycledefs='miss'></t>",
    );
    assert_eq!(starts(&sandbox, "00"), "friday 00:00, hit 00:00");
}

#[test]
fn a_lifespan_does_not_drop_the_cycles_of_a_retrospective_run() {
    let source = format!(
        "<workflow realtime='F' cyclelifespan='1:00:00:00'>{SIX_HOURLY}\
         <task name='a' maxtries='1'><command>true</command></task></workflow>"
    );
    let (sandbox, report) = imported("s.xml", &source, &[]);
    assert!(!sandbox.read("out/s.yaml").contains("expiry:"));
    assert_eq!(noted_lines(&report, "changed"), [1]);
}

#[test]
fn a_workflow_that_someone_wrote_is_not_replaced() {
    let sandbox = Sandbox::new();
    sandbox.write("s.def", "suite s\ntask a");
    sandbox.write("out/s.yaml", "name: mine");
    sandbox.run(&["import", "s.def", "--output", "out"]).expect_code(2);
    assert_eq!(sandbox.read("out/s.yaml"), "name: mine");
}

#[test]
fn run_times_from_a_log_survive_importing_again() {
    let sandbox = Sandbox::new();
    sandbox.write("s.def", "suite s\ntask a\ntask b\ntrigger a == complete");
    let log = "LOG:[10:00:00 30.12.2026]  active: /s/a\nLOG:[10:01:00 30.12.2026]  aborted: /s/a try-no: 1\n\
               LOG:[23:50:00 31.12.2026]  active: /s/a\nMSG:[00:15:00 1.1.2027] chd:complete /s/a\nLOG:[00:15:00 1.1.2027]  complete: /s/a\n";
    sandbox.write("ecf.log", log);
    assert_eq!(import(&sandbox, "s.def", &["--history", "ecf.log"])["learned_run_times"], 1);
    import(&sandbox, "s.def", &[]);
    assert_eq!(starts(&sandbox, "00"), "a 00:00, b 00:25");
}

const SIX_HOURLY: &str = "<cycledef group='all'>202612010000 202702010000 06:00:00</cycledef>\
                          <cycledef group='noon'>202612011200 202702010000 24:00:00</cycledef>";

#[test]
fn rocoto_metatasks_run_in_series_and_are_counted_by_threshold() {
    let (sandbox, report) = rocoto(
        SIX_HOURLY,
        "<metatask name='all' mode='serial'><var name='m'>a b</var>
           <metatask name='of_#m#'><var name='f'>1 2</var><t name='#m##f#'></t></metatask>
         </metatask>
         <t name='half'><d><metataskdep metatask='all' threshold='0.5'/></d></t>
         <t name='timed'><d><and>
           <metataskdep metatask='of_b'/><timedep><cyclestr offset='45:00'>@Y@m@d@H@M00</cyclestr></timedep>
         </and></d></t>",
    );
    assert_eq!(report["tasks"], 6);
    assert_eq!(starts(&sandbox, "06"), "a1 06:00, a2 06:00, b1 06:10, b2 06:10, half 06:10, timed 06:45");
}

#[test]
fn a_rocoto_dependency_on_what_is_not_there_never_holds() {
    let (sandbox, report) = rocoto(
        SIX_HOURLY,
        "<t name='noon' cycledefs='noon'></t>
         <t name='after_noon'><d><taskdep task='noon'/></d></t>
         <t name='orphan'><d><taskdep task='gone'/></d></t>
         <t name='either'><d><or><taskdep task='gone'/><taskdep task='noon'/></or></d></t>
         <t name='six'><d><streq><left><cyclestr>@H</cyclestr></left><right>06</right></streq></d></t>
         <t name='ruby'><d><rb>true</rb></d></t>",
    );
    assert_eq!((noted_lines(&report, "kept"), noted_lines(&report, "omitted")), (vec![3, 4, 5, 5], vec![7]));
    assert_eq!(starts(&sandbox, "06"), "six 06:00");
    assert_eq!(starts(&sandbox, "12"), "after_noon 12:10, either 12:10, noon 12:00");
}

#[test]
fn rocoto_tasks_of_the_first_cycle_and_of_later_ones_keep_apart() {
    let (sandbox, _) = rocoto(
        "<cycledef group='first'>202701010000 202701010000 06:00:00</cycledef>\
         <cycledef group='rest'>202701010600 202702010000 06:00:00</cycledef>",
        "<t name='cold' cycledefs='first'></t>
         <t name='warm' cycledefs='rest'></t>
         <t name='alone'><d><not><cycleexistdep cycle_offset='-06:00:00'/></not></d></t>
         <t name='either'><d><or><taskdep task='either' cycle_offset='-6:00:00'/><taskdep task='cold'/></or></d></t>",
    );
    assert_eq!(starts(&sandbox, "00"), "alone 00:00, cold 00:00, either 00:10");
    assert_eq!(starts(&sandbox, "06"), "either 06:00, warm 06:00");
}

#[test]
fn a_rocoto_task_runs_with_its_entities_variables_and_cycle_strings() {
    let sandbox = Sandbox::new();
    sandbox.write("env.ent", "<envar><name>OLD</name><value><cyclestr offset='-6:00:00'>&NET;.@Y@m@d/@H</cyclestr></value></envar>");
    sandbox.write(
        "s.xml",
        "<?xml version='1.0'?>
         <!DOCTYPE workflow [ <!-- it's a comment --> <!ENTITY NET 'gfs'> <!ENTITY ENV SYSTEM 'env.ent'> ]>
         <workflow><cycledef>0 0,12 * * * *</cycledef>
           <task name='&NET;' maxtries='3'>&ENV;<walltime>00:05:00</walltime>
             <dependency><and>
               <datadep minsize='1b' age='1'>seen.2026a</datadep>
               <datadep age='1'>flag</datadep>
               <sh>test '<cyclestr offset='-60'>@Y</cyclestr>' = 2025</sh>
               <rb><cyclestr>!Dir.glob('seen.@Y*').empty?</cyclestr></rb>
             </and></dependency>
             <deadline><cyclestr offset='2:00:00'>@Y@m@d@H@M</cyclestr></deadline>
             <command>echo $OLD '<cyclestr>@j</cyclestr>' &gt;said.txt</command></task>
         </workflow>",
    );
    import(&sandbox, "s.xml", &[]);
    let text = sandbox.read("out/s.yaml");
    sandbox.write("out/seen.2026a", "data");
    sandbox.write("out/flag", "");
    assert!(
        ["min_size: 1", "retries: 2", "time_limit: 5m", "expiry: 2h"].iter().all(|part| text.contains(part)),
        "{text}"
    );
    sandbox.run(&["run", "out/s.yaml", "--cycle", "2026010100", "--state", "state"]).expect_code(0);
    assert_eq!(sandbox.read("out/said.txt"), "gfs.20251231/18 001\n");
}

#[test]
fn markup_spelt_with_character_references_in_an_entity_is_still_markup() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.xml",
        "<!DOCTYPE workflow [ <!ENTITY LIMIT '&#60;walltime>00:05:00&#x3C;/walltime>'> ]>
         <workflow><cycledef>0 0,12 * * * *</cycledef>
           <task name='a'>&LIMIT;<command>true</command></task>
         </workflow>",
    );
    import(&sandbox, "s.xml", &[]);
    assert!(sandbox.read("out/s.yaml").contains("time_limit: 5m"));
}

#[test]
fn run_times_come_from_a_rocoto_database() {
    let (sandbox, _) = rocoto(SIX_HOURLY, "<t name='a'></t><t name='b'><d><taskdep task='a'/></d></t>");
    let rows = "CREATE TABLE jobs (taskname VARCHAR(64), state VARCHAR(64), duration REAL);
                INSERT INTO jobs VALUES ('a', 'SUCCEEDED', 1200), ('a', 'DEAD', 5), ('a', 'DEAD', 5);";
    rusqlite::Connection::open(sandbox.path("s.db")).unwrap().execute_batch(rows).unwrap();
    sandbox.write("out/import.overlay", "tasks: {b: {deadline: 1h}}");
    import(&sandbox, "s.xml", &["--history", "s.db"]);
    assert_eq!(starts(&sandbox, "00"), "a 00:00, b 00:20");
}

//! Two pools with a folder each, `default` and `far`, and work that shows where it has run.

use crate::cluster::Cluster;
use crate::support::wait_until;

/// Waits while the file `slow` exists, and after `broken` has been made copies only the list of files.
const COPY: &str = "touch ROOT/copying; while [ -e ROOT/slow ]; do sleep 0.05; done; mkdir -p \"$ISOTACH_TO\"; \
     if [ -e ROOT/broken ]; then cp \"$ISOTACH_FROM/list.json\" \"$ISOTACH_TO\"; \
     else cp -r \"$ISOTACH_FROM/.\" \"$ISOTACH_TO\"; fi";

/// Adds up the numbers in `input`, noting where. It gets no further than the fifth unless it is on `far` or the
/// file `hold` has gone. It saves its sum only when it is told to stop.
const SUMMING: &str = r#"
#SBATCH --output=sum.log
echo "began on $ISOTACH_POOL"
done=0 sum=0
if [ -e state/sum ]; then read -r done sum < state/sum; fi
echo "$ISOTACH_POOL from $done in $PWD" >> trail
trap 'mkdir -p state; echo "$done $sum" > state/sum; exit 1' USR1
mapfile -t numbers < input
while (( done < ${#numbers[@]} )); do
    if (( done == 5 )) && [ "$ISOTACH_POOL" != far ] && [ -e ROOT/hold ]; then touch ROOT/halfway; sleep 0.05 || true
    else (( sum += numbers[done], done += 1 )); fi
done
echo "$sum" > answer
"#;

/// Each cycle adds its pool's name to the file `count`.
const COUNTING: &str = r#"
name: flow
backup: {pool: far, folder: ROOT/far/flow}
restart_files: count
tasks:
  step: {run: 'echo "$(cat count) $ISOTACH_POOL" > count.new; mv count.new count'}
"#;

impl Cluster {
    fn root(&self) -> String {
        self.sandbox.path("").canonicalize().unwrap().display().to_string()
    }

    pub fn serve_pools(&mut self, args: &[&str]) {
        let pools = format!(
            "moves: {{patience: 1s, least_stay: 1s, least_gain: 1s}}\npools:\n  default: {{copy: '{COPY}'}}\n  \
             far: {{speed: 4, folder: 'ROOT/far/{{user}}', copy: '{COPY}'}}\n"
        );
        self.sandbox.write("pools.yaml", pools.replace("ROOT", &self.root()));
        self.serve(&[&["--pools", "pools.yaml"], args].concat());
    }

    pub fn add_agent_to(&mut self, pool: &str) {
        self.add_agent_with(&format!("{pool}1"), &["--pool", pool, "--cores", "2"]);
    }

    /// From the folder `home`. Returns the job's id.
    pub fn submit_summing(&self) -> String {
        self.sandbox.write("home/input", (1..=10).map(|n| format!("{}\n", n * n)).collect::<String>());
        self.sandbox.write("home/sum.sh", SUMMING.replace("ROOT", &self.root()));
        let options =
            "submit --json --time 10h --preemptible checkpoint --signal USR1 --files input,state,trail,ans*";
        let mut command = self.command(&options.split(' ').chain(["sum.sh"]).collect::<Vec<_>>());
        command.current_dir(self.sandbox.path("home"));
        self.sandbox.start_command(command).wait().expect_code(0).json()["id"].to_string()
    }

    /// Returns a line for each of the job's starts.
    #[track_caller]
    pub fn expect_answer(&self, id: &str) -> Vec<String> {
        self.wait_for_job(id, "done");
        assert_eq!(self.sandbox.read("home/answer"), "385\n");
        self.sandbox.read("home/trail").replace(&self.root(), "").lines().map(String::from).collect()
    }

    /// What is in the folders that jobs have had on `far`, and those folders.
    pub fn left_on_far(&self) -> Vec<String> {
        let found = std::process::Command::new("find")
            .arg(self.sandbox.path("far"))
            .args(["-mindepth", "2", "-printf", "%f\n"])
            .output();
        String::from_utf8(found.unwrap().stdout).unwrap().lines().map(String::from).collect()
    }

    pub fn serve_counting(&mut self) {
        self.sandbox.write("flows/flow.yaml", COUNTING.replace("ROOT", &self.root()));
        self.sandbox.write("flows/count", "first\n");
        self.serve_pools(&["flows", "--lost-after", "1s"]);
    }

    /// Then waits until the restart files are on `other`, unless that is empty.
    #[track_caller]
    pub fn count_once(&self, time: &str, other: &str) {
        self.run(&["start", &format!("flow/{time}"), "--yes"]).expect_code(0);
        self.wait_for_log(&format!("flow/{time} is done"));
        if !other.is_empty() {
            let ready = format!("{other} has its latest restart files");
            wait_until(&ready, || self.run(&["status"]).stdout.contains(&ready));
        }
    }
}

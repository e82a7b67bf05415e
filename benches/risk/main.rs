//! How honest the chances of lateness are, and how long they take to work out.
//!
//! `cargo bench --bench risk -- [tight] [coastal] [speed]` runs the parts that are named, or all of them.
//! `tight` redraws `docs/reliability.svg`.

mod diagram;
mod speed;

use std::path::Path;
use std::sync::Arc;

use isotach_sim::{Calibration, Chance, Figures, Reading, Scenario, simulate};
use isotach_workflow::{Amount, Span, Workflow};

const NODE: Amount = Amount { cores: 128, memory_mib: 1 << 18, ..Amount::NONE };
const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn main() {
    let named: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let wanted = |part: &str| named.is_empty() || named.iter().any(|name| name == part);
    if wanted("tight") {
        let (chances, rule) = calibrate("benches/centre/tight.yaml", 400, 10, &Figures::default());
        std::fs::write(Path::new(ROOT).join("docs/reliability.svg"), diagram::draw(&chances, &rule)).unwrap();
    }
    if wanted("coastal") {
        let rough = Figures {
            runtime_sigma: 0.15,
            slow_chance: 0.03,
            slow_factor: 1.8,
            failure_chance: 0.02,
            input_delay: Span::MINUTE * 6,
            late_chance: 0.04,
            late_by: Span::MINUTE * 20,
            ..Figures::default()
        };
        calibrate("benches/risk/coastal.yaml", 36, 1, &rough);
    }
    if wanted("speed") {
        speed::report();
    }
}

/// Over all seeds: of the stated chances, and of the rule that warns when slack by mean times is negative.
fn calibrate(file: &str, nodes: u32, seeds: u64, figures: &Figures) -> (Calibration, Calibration) {
    let workflow = Arc::new(Workflow::load(&Path::new(ROOT).join(file)).unwrap().workflow);
    let scenario = Scenario {
        workflows: vec![workflow],
        period: Some(Span::DAY * 120),
        records_risk: true,
        ..Scenario::on(nodes, NODE)
    };
    println!("{file}, {nodes} nodes, 120 days\n{:<14}readings     gap   Brier  caught  false alarms", "");
    let stated = |reading: &Reading| reading.chance_late;
    let (mut chances, mut rule) = (Calibration::default(), Calibration::default());
    for seed in 1..=seeds {
        let history = simulate(&scenario, &Chance { seed, figures: figures.clone(), zero: scenario.zero });
        let mut own = Calibration::default();
        own.add(&history, stated);
        print_row(&format!("seed {seed}"), &own);
        chances.add(&history, stated);
        rule.add(&history, |reading| f64::from(reading.late_by_means));
    }
    print_row("all seeds", &chances);
    print_row("slack by means", &rule);
    (chances, rule)
}

fn print_row(name: &str, scores: &Calibration) {
    let (readings, gap, brier) = (scores.readings(), scores.gap(), scores.brier_score());
    let (caught, false_alarms) = (scores.caught() * 100.0, scores.false_alarms() * 100.0);
    println!("{name:<14}{readings:>8}  {gap:.4}  {brier:.4}  {caught:5.1}%  {false_alarms:11.1}%");
}

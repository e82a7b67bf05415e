//! Stated chances against outcomes.

use std::path::Path;
use std::sync::Arc;

use isotach_sim::{Calibration, Chance, Figures, Scenario, simulate};
use isotach_workflow::{Amount, Span, Workflow};

#[test]
fn chances_beat_slack_by_means_and_lie_near_what_happens() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../benches/centre/tight.yaml");
    let scenario = Scenario {
        workflows: vec![Arc::new(Workflow::load(&file).unwrap().workflow)],
        period: Some(Span::DAY * 6),
        records_risk: true,
        ..Scenario::on(400, Amount { cores: 8, memory_mib: 1024, ..Amount::NONE })
    };
    let history = simulate(&scenario, &Chance { seed: 1, figures: Figures::default(), zero: scenario.zero });
    let (mut chances, mut rule) = (Calibration::default(), Calibration::default());
    chances.add(&history, |reading| reading.chance_late);
    rule.add(&history, |reading| f64::from(reading.late_by_means));
    assert!(chances.gap() < 0.1 && chances.caught() > 0.8, "{chances:?}");
    assert!(chances.brier_score() < rule.brier_score());
}

//! Two reliability diagrams, side by side.

use isotach_sim::Calibration;

const SIDE: f64 = 300.0;
const TOP: f64 = 66.0;

pub fn draw(chances: &Calibration, rule: &Calibration) -> String {
    let left = panel(70.0, "Isotach's chance of being late", "#1f6fb2", chances);
    let right = panel(470.0, "Warn when slack by mean run times is negative", "#c2571a", rule);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 830 440" font-family="sans-serif" font-size="12" fill="#222" text-anchor="middle">
<rect width="830" height="440" fill="#fff"/>
{left}{right}<text x="415" y="430" fill="#666">Honest chances lie on the diagonal. A dot's area shows its share of the readings.</text>
</svg>
"##
    )
}

fn panel(left: f64, title: &str, colour: &str, scores: &Calibration) -> String {
    let (x, y) = (|share: f64| left + SIDE * share, |share: f64| TOP + SIDE * (1.0 - share));
    let text =
        |x: f64, y: f64, style: &str, text: &str| format!(r#"<text x="{x}" y="{y}" {style}>{text}</text>"#);
    let (caught, false_alarms) = (scores.caught() * 100.0, scores.false_alarms() * 100.0);
    let figures = format!(
        "gap {:.3}, Brier {:.3}, caught {caught:.0}%, false alarms {false_alarms:.0}%",
        scores.gap(),
        scores.brier_score()
    );
    let upright = format!(r#"transform="rotate(-90 {} {})""#, left - 48.0, y(0.5));
    let mut marks = vec![
        text(x(0.5), 22.0, r#"font-size="14" font-weight="bold""#, title),
        text(x(0.5), 42.0, "", &figures),
        text(x(0.5), y(0.0) + 40.0, "", "stated chance"),
        text(left - 48.0, y(0.5), &upright, "share that were late"),
        format!(r##"<path d="M{left} {}l{SIDE} -{SIDE}" stroke="#888" stroke-dasharray="4 4"/>"##, y(0.0)),
    ];
    for share in (0..=5).map(|fifth| f64::from(fifth) / 5.0) {
        let (across, up, label) = (x(share).round(), y(share).round(), format!("{share:.1}"));
        marks.push(format!(r##"<path d="M{across} {TOP}v{SIDE}M{left} {up}h{SIDE}" stroke="#e3e3e3"/>"##));
        marks.extend([text(across, y(0.0) + 24.0, "", &label), text(left - 28.0, up + 4.0, "", &label)]);
    }
    for bin in scores.bins.iter().filter(|bin| bin.count > 0) {
        let radius = (16.0 * (bin.count as f64 / scores.readings() as f64).sqrt()).max(2.0);
        let (across, up) = (x(bin.stated()), y(bin.observed()));
        marks.push(format!(r#"<circle cx="{across:.1}" cy="{up:.1}" r="{radius:.1}" fill="{colour}"/>"#));
    }
    marks.join("\n") + "\n"
}

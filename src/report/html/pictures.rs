//! Both sides' pictures and their difference.

use serde_json::{Value, json};
use ulpgate_judge::Region;

use crate::report::picture::View;
use crate::report::wording::one_line;
use crate::report::{Cell, Metric};

pub fn of(metric: &Metric, cell: &Cell) -> Option<Value> {
    let previews = metric.picture.as_ref()?.previews.as_ref()?;
    let close_up = previews.close_up.iter().map(|view| {
        let Region { left, top, right, bottom } = view.region;
        (view, format!("Around its worst sample: x {left}-{right}, y {top}-{bottom}"))
    });
    let views = [(&previews.whole, format!("Frame {}", previews.frame))].into_iter();
    let views = views.chain(close_up).filter_map(|(view, title)| row(view, &title, cell));
    Some(json!({"views": Vec::from_iter(views), "legend": View::LEGEND}))
}

fn row(view: &View, title: &str, cell: &Cell) -> Option<Value> {
    let images = [
        (cell.id.sides.names()[0], &view.a),
        (cell.id.sides.names()[1], &view.b),
        ("difference", &view.difference),
    ];
    // A merged report is a file from elsewhere, and must not make the page fetch anything.
    images.iter().all(|(_, uri)| uri.starts_with("data:image/png;base64,")).then(|| {
        let images = images.map(|(label, uri)| json!({"label": one_line(label), "uri": uri}));
        json!({"title": title, "width": view.width, "height": view.height, "images": images})
    })
}

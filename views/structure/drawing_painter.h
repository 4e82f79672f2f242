#pragma once

#include "study/diagram/drawing.h"

#include <QPainter>

namespace ws {

/// Of the palette in use.
DrawingColours themeColours();
QRectF rectOf(const Box& box);

/// Paints the marks that touch `visible`, in the drawing's units. Safe on any thread.
void paintDrawing(QPainter& painter, const VectorDrawing& drawing, const QRectF& visible);

/// The bytes of a file, at twice the size unless that would be huge.
std::string pngOf(const VectorDrawing& drawing);

} // namespace ws

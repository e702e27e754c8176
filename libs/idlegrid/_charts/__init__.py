"""Pictures, as text: a plan's Gantt chart in SVG, and a workflow's graph in Mermaid or DOT."""
